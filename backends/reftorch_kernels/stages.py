"""Cutting a program at its reductions, for rows too long for one work-item or one group.

Each pass takes two launches. One reduces spans of a row side by side, and a second, small one
combines the spans. The last of those also makes the outputs that have one value for a row, such as
a mean. Once all reductions are known, what is left is pointwise.
"""

import functools
import itertools
from collections.abc import Collection, Sequence

from reftorch.compute.formula import total
from reftorch_kernels.symbols import Symbol
from reftorch_kernels.trace import Program, steps_to


class Stage:
    """A part of a program. Its operands stand for `sources`, which are symbols of the whole.

    The reductions `in_spans` come as an entry for each span, and it combines those first.
    """

    def __init__(
        self,
        name: str,
        known: Sequence[Symbol],
        outputs: Sequence[Symbol],
        in_spans: Collection[Symbol] = frozenset(),
    ) -> None:
        steps = steps_to(outputs, set(known))
        used = {*outputs, *[symbol for step in steps for symbol in step.inputs]}
        self.sources = [symbol for symbol in known if symbol in used]
        self.results = outputs
        operands = [Symbol("operand", source.dtype) for source in self.sources]
        copies = {
            source: Symbol("reduce", x.dtype, (x,), source.detail) if source in in_spans else x
            for source, x in zip(self.sources, operands)
        }
        for step in steps:
            inputs = tuple(copies[symbol] for symbol in step.inputs)
            copies[step] = Symbol(step.operation, step.dtype, inputs, step.detail)
        self.program = Program(name, operands, [copies[output] for output in outputs])


@functools.lru_cache(maxsize=1024)
def split(
    program: Program, varies: tuple[bool, ...]
) -> tuple[list[tuple[Stage, Stage]], list[Stage]]:
    """The two stages of each pass, and a pointwise one for each output that is left.

    `varies` tells, for each operand, whether it changes along a row.
    """
    varying = program.varying(itertools.compress(program.operands, varies))
    groups = [[r for r in group if r.inputs[0] in varying] for group in program.passes()]
    groups = [group for group in groups if group]
    per_row = [out for out in program.outputs if out not in varying and groups]
    left = [out for out in program.outputs if out in varying or not groups]

    known, passes = list(program.operands), []
    for group in groups:
        spans = Stage(program.name, known, group)
        known += group
        results = group
        if group is groups[-1]:
            needed = set(steps_to(left, ()))
            results = list(dict.fromkeys([*per_row, *[r for r in group if r in needed]]))
        # Under the name of the plain sum, adding up spans needs no kernel of its own.
        name = total.name if all(r.detail == "sum" for r in group) else "combine_spans"
        passes.append((spans, Stage(name, known, results, set(group))))
    return passes, [Stage(program.name, known, [out]) for out in left]
