"""The reference for `Backend.scan`, which is the loop of a recurrent layer:

    for t in range(length):
        result, memory, saved = step.function(xp, product, *[x[t] for x in inputs], memory)
        product = concat(result, axis=1) @ weight

`memory` is (batch, width). An operand that is several times as wide has that many gates side by
side, and the step sees it as a stack of them.

A step keeps to the rules of a pointwise formula. It may also add two stacks, pick a gate by its
index, and give a stack to `xp.sigmoid`. So NumPy can take all the gates in one call, which counts
when they are small, and a compiler still sees a formula of separate gates.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from reftorch.base.dtypes import DType
from reftorch.compute.formula import Array, Namespace, formula

if TYPE_CHECKING:
    from reftorch.compute.backend import Backend

Outputs = tuple[tuple[Array, ...], Array, tuple[Array, ...]]  # result, memory, saved
# Every step's result, the last memory, and what was saved, as (saved, length, batch, width).
Scanned = tuple[Array, Array, Array | None]


class Step(NamedTuple):
    function: Callable[..., Outputs]
    results: int = 1  # the gates in its result
    saved: int = 0  # how many of the arrays that it offers to save are wanted
    reverse: bool = False  # whether t runs from the last to the first


class Stack(tuple[Array, ...]):
    """Gates in separate arrays, which add up as the layers of one array would."""

    def __add__(self, other: Any) -> Stack:
        return Stack(map(operator.add, self, other))


class StackNamespace:
    """A formula's `xp`, plus the `sigmoid` of a `Stack`."""

    def __init__(self, xp: Namespace) -> None:
        self._xp = xp

    def __getattr__(self, name: str) -> Any:
        return getattr(self._xp, name)

    def sigmoid(self, gates: Stack) -> Stack:
        return Stack(1 / (1 + self._xp.exp(-x)) for x in gates)


@formula
def scan_step(
    xp: Namespace, *gates: Array, step: Step, counts: tuple[int, ...]
) -> tuple[Array, ...]:
    """A step as a formula. `counts` says how many of the `gates` belong to each operand."""
    ends = itertools.pairwise(itertools.accumulate(counts, initial=0))
    operands = [gates[a] if b == a + 1 else Stack(gates[a:b]) for a, b in ends]
    result, memory, saved = step.function(StackNamespace(xp), *operands)
    return (memory, *result, *saved[: step.saved])


def gates_of(operands: Sequence[Array], width: int) -> list[Array]:
    return [x[..., at : at + width] for x in operands for at in range(0, x.shape[-1], width)]


def scan(
    backend: Backend,
    step: Step,
    product: Array,
    inputs: Sequence[Array],
    memory: Array,
    weight: Array | None,
    dtype: DType,
) -> Scanned:
    xp, width, order = backend.xp, memory.shape[1], -1 if step.reverse else 1
    counts = tuple(x.shape[-1] // width for x in (product, *inputs, memory))
    results: list[Array] = []
    saved = []
    for t in range(inputs[0].shape[0])[::order]:
        if results:
            product = backend.matmul(results[-1], weight, dtype)
        gates = gates_of([product, *[x[t, ...] for x in inputs], memory], width)
        memory, *rest = backend.run(
            scan_step, gates, dtype, dtype, {"step": step, "counts": counts}
        )
        results.append(xp.concat(rest[: step.results], axis=1))
        saved.append(rest[step.results :])
    sequences = [xp.stack(sequence) for sequence in zip(*saved[::order])]
    return xp.stack(results[::order]), memory, xp.stack(sequences) if sequences else None
