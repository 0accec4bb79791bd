"""`reftorch exercise check`: grade, then train."""

import os
from pathlib import Path

from reftorch.compute import selection
from reftorch.course import catalogue, training
from reftorch.course.catalogue import Exercise
from reftorch.course.submission import Submission, Watch, exercise_name
from reftorch.course.watchdog import watched

BATCH_PATIENCE = 15  # times a case's, since the first batch may compile every kernel of the demo


def check(path: Path, epochs: int, timeout: int) -> None:
    """Each stage has a new process, so the training owes nothing to what the grading cached."""
    exercise = catalogue.named(exercise_name(path))
    print(f"Checking {exercise.name} in {path}", flush=True)
    print(watched(timeout, _grade, exercise.name, path))
    print(f"Training the demo on your version {exercise.recipe.change}".rstrip(), flush=True)
    print(watched(timeout * BATCH_PATIENCE, _train, exercise.name, path, epochs))
    print(f"Passed. Compare it with ours: {exercise.piece.place}")


def _grade(watch: Watch, name: str, path: Path) -> str:
    exercise = _prepared(name)
    return f"All {exercise.grade(Submission(path, exercise.piece, watch)):,} cases are right."


def _train(watch: Watch, name: str, path: Path, epochs: int) -> str:
    exercise = _prepared(name)
    return training.train(Submission(path, exercise.piece, watch), exercise.recipe, epochs)


def _prepared(name: str) -> Exercise:
    """The exercise, with its device started. The GPU's kernels run on a CPU too."""
    exercise = catalogue.EXERCISES[name]
    os.environ.update(REFTORCH_BACKEND=exercise.backend, REFTORCH_KERNEL_SHAPE="gpu")
    selection.chosen()
    return exercise
