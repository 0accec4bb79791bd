"""From a formula to a program: the list of steps that it takes."""

import functools
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch.compute import special
from reftorch.compute.formula import Formula
from reftorch_kernels.symbols import COUNT, SYMBOLS, Symbol, cast


class Program:
    """How to get from some symbols to others. Its operands need not be the formula's own."""

    def __init__(self, name: str, known: Iterable[Symbol], outputs: Sequence[Symbol]) -> None:
        self.name = name
        self.outputs = outputs
        self.operands = list(known)
        self.steps = steps_to(outputs, set(self.operands))
        self.reduces = any(step.operation == "reduce" for step in self.steps)
        self.dtypes = {symbol.dtype for symbol in (*self.operands, *self.steps)}

    def varying(self, operands: Iterable[Symbol]) -> set[Symbol]:
        """The symbols that change along the reduced axes, given the operands that do."""
        found = set(operands)
        for step in self.steps:
            if step.operation != "reduce" and not found.isdisjoint(step.inputs):
                found.add(step)
        return found

    def passes(self) -> list[list[Symbol]]:
        """The reductions, grouped so that each needs only the results of earlier groups."""
        depth = dict.fromkeys(self.operands, 0)
        groups: dict[int, list[Symbol]] = {}
        for step in self.steps:
            depth[step] = max((depth[symbol] for symbol in step.inputs), default=0)
            if step.operation == "reduce":
                depth[step] += 1
                groups.setdefault(depth[step], []).append(step)
        return [groups[level] for level in sorted(groups)]


def steps_to(outputs: Sequence[Symbol], known: Collection[Symbol]) -> list[Symbol]:
    """What must be computed to get `outputs` from `known`, each step after its inputs."""
    steps: dict[Symbol, None] = {}
    waiting = list(reversed(outputs))
    while waiting:
        symbol = waiting[-1]
        if symbol in known or symbol in steps:
            waiting.pop()
        elif missing := [s for s in symbol.inputs if s not in known and s not in steps]:
            waiting.extend(reversed(missing))
        else:
            steps[symbol] = None
    return list(steps)


@functools.lru_cache(maxsize=4096)
def trace(
    formula: Formula,
    operand_dtypes: tuple[DType, ...],
    compute: DType,
    result: DType | None,
    flags: tuple[tuple[str, Any], ...],
) -> tuple[Program, bool]:
    """The program, and whether the formula returns a tuple.

    A program that uses `COUNT` has it as one more operand, after the formula's.
    """
    operands = [Symbol("operand", dtype) for dtype in operand_dtypes]
    loaded = [x if i in formula.kept else cast(x, compute) for i, x in enumerate(operands)]
    returned = formula.function(SYMBOLS, *loaded, **dict(flags))
    is_tuple = isinstance(returned, tuple)
    outputs = [_stored(output, result) for output in (returned if is_tuple else [returned])]
    if COUNT in set(steps_to(outputs, ())):
        operands.append(COUNT)
    return Program(formula.name, operands, outputs), is_tuple


def _stored(output: Symbol, dtype: DType | None) -> Symbol:
    if dtype in dtypes.HALVES:
        x = cast(output, dtypes.float32)
        rounded: Symbol = (
            _to_bfloat16(x) if dtype is dtypes.bfloat16 else special.round_to(SYMBOLS, x, dtype)
        )
        return rounded
    return cast(output, dtype or output.dtype)


def _to_bfloat16(x: Any) -> Any:
    """Near 0 the gap between neighbours is subnormal, which GPUs take for 0. So lift x first."""
    xp = SYMBOLS
    is_small = (xp.abs(x) < 1) & (xp.abs(x) >= dtypes.finfo(dtypes.float32).tiny)
    lift = xp.where(is_small, 2.0**64, xp.ones_like(x))
    return xp.where(x == 0, x, special.round_to(xp, x * lift, dtypes.bfloat16) / lift)
