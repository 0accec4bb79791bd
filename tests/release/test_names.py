"""Every module path and public name of each release."""

import importlib
import subprocess
import sys
from pathlib import Path

import reftorch
from release import pickled_names, saved, surface
from release.records import each_release, lines

WAYS = ["by-import", "once-imported", "at-once"]  # each includes those before it


def modules_that_fail(release):
    failures = []
    for line in lines(release, "modules.txt"):
        try:
            importlib.import_module(line.split()[0])
        except ImportError as error:
            failures.append(f"{line}: {error}")
    return failures


@each_release
def test_every_module_imports(release):
    assert modules_that_fail(release) == []


@each_release
def test_public_modules_are_attributes_of_their_packages(release):
    recorded = dict(line.split() for line in lines(release, "modules.txt") if " " in line)
    command = [sys.executable, Path(__file__).with_name("reaching.py"), *recorded]
    now = dict(map(str.split, subprocess.check_output(command, text=True).splitlines()))
    assert [path for path, way in recorded.items() if WAYS.index(now[path]) < WAYS.index(way)] == []


@each_release
def test_public_names_and_their_signatures(release):
    modules_that_fail(release)  # an import must not replace a function with a module of its name
    problems = surface.breaks(lines(release, "names.txt"), saved.examples())
    assert not problems, "\n".join(problems)


@each_release
def test_paths_in_pickles_lead_to_the_public_objects(release):
    problems = pickled_names.breaks(lines(release, "pickled-names.txt"))
    assert not problems, "\n".join(problems)


def test_the_results_of_explain_have_the_attributes_on_its_page():
    explain, x = reftorch.explain, reftorch.ones(2, requires_grad=True)
    with explain.trace() as steps:
        loss = x.sum()
    assert (steps[0].name, steps[0].is_backward, steps[0].line[0]) == ("sum", False, __file__)
    assert explain.broadcast((3, 1), (4,)).shape == (3, 4)
    assert explain.promotion(reftorch.int64, 2.5).dtype is reftorch.float32
    drawn = [
        explain.graph(loss),
        explain.layout(x),
        explain.broadcast(x, 1),
        explain.promotion(x, 1),
    ]
    assert all("<svg" in result.svg() for result in drawn)
    assert all(callable(result.save) for result in [*drawn, steps])
    assert "digraph" in drawn[0].dot() and "sum" in steps.html()
