"""How far a device may be from NumPy. docs/checking.md gives the rule and its reasons."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch.compute import selection
from reftorch.compute.backend import HostArray, quietly
from reftorch.diagnostics.checking.shadow.case import Case, Memory, Outcome, replay

STEPS = 64  # of float32 or float64
HALF_STEPS = 4  # of a 16-bit float, which is computed in float32 and only rounded
CANCELLED_STEPS = 8
NUDGES = 4  # each is tried in both directions
_JUMP_AT_EXACT_PLACES = frozenset({"floor", "ceil", "trunc", "sign", "frac", "round"})


class Difference(NamedTuple):
    position: int  # among the outcomes
    label: str
    description: str
    allowed: HostArray  # for each element


@quietly
def first_difference(case: Case, ours: list[Outcome], numpys: list[Outcome]) -> Difference | None:
    nudged: list[list[Outcome]] | None = None
    for position, (got, expected) in enumerate(zip(ours, numpys, strict=True)):
        if got.values.shape != expected.values.shape:
            sizes = f"has shape {got.values.shape}, and on NumPy {expected.values.shape}"
            return Difference(position, got.label, sizes, np.zeros(()))
        if np.array_equal(got.values, expected.values):
            continue
        distance = _distance(got.values, expected.values)
        allowed = np.full(distance.shape, _rounding(case, expected))
        if (distance > allowed).any() and _may_be_sensitive(case, expected):
            nudged = _nudged_replays(case) if nudged is None else nudged
            allowed = allowed + _movement(expected.values, [each[position] for each in nudged])
        if (is_wrong := distance > allowed).any():
            description = _described(got.values, expected.values, is_wrong, distance, allowed)
            return Difference(position, got.label, description, allowed)
    return None


def _distance(a: HostArray, b: HostArray) -> HostArray:
    """Zero between two NaNs, and infinite between a NaN and anything else."""
    if a.dtype.kind not in "fc":
        return np.asarray(a != b, float)
    gap = np.nan_to_num(np.abs(a.astype(np.result_type(a, float)) - b), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0.0, gap)


def _largest(array: HostArray) -> float:
    sizes = np.abs(array if array.dtype.kind == "c" else array.astype(float))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def _precision(case: Case, dtype: DType) -> DType:
    """The coarsest float that values of `dtype` may have passed through in this call."""
    used = [dtype, case.autocast, *[memory.dtype for memory in case.memories]]
    floats = [each.to_real() for each in used if each is not None and each.is_inexact]
    # Most of what gives a float8 is exact, and its steps are so wide that they would hide a fault.
    floats = [dtypes.float32 if each.is_shell else each for each in floats]
    return max(floats, key=lambda each: dtypes.finfo(each).eps)


def _rounding(case: Case, expected: Outcome) -> float:
    """What rounding explains in a well-conditioned call."""
    if not expected.dtype.is_inexact:
        return 0.0
    dtype = _precision(case, expected.dtype)
    terms = max((memory.cells.size for memory in case.memories), default=0)
    relative = max(STEPS, math.sqrt(terms)) * dtypes.finfo(dtype.computed_in).eps
    if dtype in dtypes.HALVES:
        relative += HALF_STEPS * dtypes.finfo(dtype).eps
    if case.seeds:
        cancelled = max(_largest(case.memories[seed.memory].cells) for seed in case.seeds.values())
    else:
        floats = [memory.cells for memory in case.memories if memory.dtype.is_inexact]
        cancelled = min(1.0, max(map(_largest, floats), default=0.0))
    absolute = CANCELLED_STEPS * dtypes.finfo(dtype.computed_in).eps * cancelled
    return relative * _largest(expected.values) + absolute + dtypes.finfo(dtype).tiny


def _may_be_sensitive(case: Case, expected: Outcome) -> bool:
    is_exact = case.call.name.strip("_") in _JUMP_AT_EXACT_PLACES and not case.call.kwargs
    return expected.dtype.is_inexact and not is_exact


def _nudged_replays(case: Case) -> list[list[Outcome]]:
    """NumPy's answers for operands that are off by a few roundings."""
    answers = []
    for seed in range(NUDGES):
        for direction in (1, -1):
            random = np.random.default_rng(seed)
            memories = [_nudged(case, memory, random, direction) for memory in case.memories]
            try:
                answers.append(replay(replace(case, memories=memories), selection.host()))
            except (RuntimeError, ValueError):  # the nudge left the operator's domain
                continue
    return answers


def _nudged(case: Case, memory: Memory, random: np.random.Generator, direction: int) -> Memory:
    if not memory.dtype.is_inexact:
        return memory
    dtype = _precision(case, memory.dtype)
    size = (HALF_STEPS if dtype in dtypes.HALVES else STEPS) * dtypes.finfo(dtype).eps
    old = memory.cells if memory.dtype.is_complex else memory.cells.astype(float)
    new = old * (1 + direction * size * random.uniform(-1, 1, old.shape))
    leaves_unit_range = (np.abs(old) <= 1) & (np.abs(new) > 1)  # as a probability must not
    return memory._replace(cells=np.where(leaves_unit_range, old, new))


def _movement(expected: HostArray, nudged: list[Outcome]) -> HostArray:
    moved = np.zeros(expected.shape)
    for outcome in nudged:
        if outcome.values.shape == expected.shape:
            moved = np.maximum(moved, _distance(outcome.values, expected))
    return moved


def _described(
    got: HostArray, expected: HostArray, wrong: HostArray, distance: HostArray, allowed: HostArray
) -> str:
    worst = np.unravel_index(np.argmax(np.where(wrong, distance, 0)), got.shape)
    return (
        f"differs in {np.count_nonzero(wrong)} of {got.size} elements. "
        f"At {[int(index) for index in worst]} it is {got[worst]!s}, and on NumPy "
        f"{expected[worst]!s}; rounding explains {allowed[worst]:.2g}"
    )
