"""Cutting a program at its reductions, for rows too long for one work-item or one group.

Each pass becomes a program of its own, which reduces spans of a row side by side; a second, small
reduction then combines the spans. Once all reductions are known, what is left is pointwise.
"""

import functools
from collections.abc import Sequence

from reftorch.base.dtypes import DType
from reftorch_kernels.symbols import Symbol
from reftorch_kernels.trace import Program, steps_to


class Stage:
    """A part of a program. Its operands stand for `sources`, which are symbols of the whole."""

    def __init__(self, name: str, known: Sequence[Symbol], outputs: Sequence[Symbol]) -> None:
        steps = steps_to(outputs, set(known))
        used = {*outputs, *[symbol for step in steps for symbol in step.inputs]}
        self.sources = [symbol for symbol in known if symbol in used]
        self.results = outputs
        copies = {source: Symbol("operand", source.dtype) for source in self.sources}
        operands = list(copies.values())
        for step in steps:
            inputs = tuple(copies[symbol] for symbol in step.inputs)
            copies[step] = Symbol(step.operation, step.dtype, inputs, step.detail)
        self.program = Program(name, operands, [copies[output] for output in outputs])


@functools.lru_cache(maxsize=1024)
def split(program: Program) -> tuple[list[Stage], list[Stage]]:
    """A stage for each pass of reductions, and a pointwise one for each output that isn't one."""
    known, passes = list(program.operands), []
    for group in program.passes():
        passes.append(Stage(program.name, known, group))
        known += group
    ready = set(known)
    return passes, [
        Stage(program.name, known, [out]) for out in program.outputs if out not in ready
    ]


@functools.cache
def combine_spans(reduction: str, dtype: DType) -> Program:
    spans = Symbol("operand", dtype)
    return Program(reduction, [spans], [Symbol("reduce", dtype, (spans,), reduction)])
