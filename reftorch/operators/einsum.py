"""Sums of products, written with a letter for each dimension.

Two operands at a time are brought into the shapes (batch, rows, summed) and (batch, summed,
columns), so that a matrix product does the work. The steps follow from the equation and the
shapes alone, so they are planned once, as a function of the operands.
"""

import math
import re
import string
from collections.abc import Callable, Collection, Sequence
from operator import itemgetter, mul
from typing import Any, NamedTuple

from reftorch.base import errors, shapes
from reftorch.base.shapes import Shape
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import function
from reftorch.dispatch.operands import check_same_dtype
from reftorch.operators.joining import tensor_list
from reftorch.operators.matmul import matmul
from reftorch.operators.reshaping import permute, reshape

# A letter; or -1, -2, ... for the dimensions that `...` stands for, counted from their end.
Label = str | int
LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")

Plan = Callable[[Sequence[Tensor]], Tensor]  # how to get a tensor from the operands


def _then(plan: Plan, step: Callable[..., Tensor], *arguments: Any) -> Plan:
    return lambda operands: step(plan(operands), *arguments)


def _combined(step: Callable[[Tensor, Tensor], Tensor], left: Plan, right: Plan) -> Plan:
    return lambda operands: step(left(operands), right(operands))


class Term(NamedTuple):
    plan: Plan
    sizes: dict[Label, int]  # for each of its dimensions, in order

    def arranged(self, *groups: Sequence[Label]) -> Plan:
        """The tensor, with one dimension for each group of labels."""
        plan, labels = self.plan, [label for group in groups for label in group]
        if labels != list(self.sizes):
            plan = _then(plan, permute, tuple([list(self.sizes).index(x) for x in labels]))
        shape = tuple([math.prod(self.sizes[label] for label in group) for group in groups])
        return plan if all(len(group) == 1 for group in groups) else _then(plan, reshape, shape)

    def aligned(self, labels: Sequence[Label]) -> Plan:
        """The tensor, with a dimension for each of `labels`: of size 1 if it has no such label."""
        return self.arranged(*[[label] if label in self.sizes else [] for label in labels])

    def keeping(self, needed: Collection[Label]) -> "Term":
        """The sum over all other labels."""
        dims = [dim for dim, label in enumerate(self.sizes) if label not in needed]
        kept = {label: size for label, size in self.sizes.items() if label in needed}
        return Term(_then(self.plan, Tensor.sum, dims), kept) if dims else self


def _labels(text: str, hidden: int) -> list[Label]:
    """The labels in one part of an equation, where `...` stands for `hidden` dimensions."""
    match = _TERM.fullmatch(text)
    if match is None:
        raise errors.runtime("einsum", f"{text!r} must be letters, with at most one '...'")
    before, ellipsis, after = match.groups()
    return [*before, *(range(-hidden, 0) if ellipsis else ()), *after]


def _term(text: str, position: int, shape: Shape) -> Term:
    labels = _labels(text, len(shape) - len(text.replace("...", "")))
    if len(labels) != len(shape):
        raise errors.shape("einsum", f"subscripts {text!r} don't match shape {shape}")
    sizes = dict(zip(labels, shape))
    for label, size in zip(labels, shape):
        if size != sizes[label]:
            raise errors.shape("einsum", f"{label!r} has two sizes within {text!r}")
    plan: Plan = itemgetter(position)
    # A repeated letter asks for a diagonal.
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first, second = [dim for dim, label in enumerate(labels) if label == repeated[0]][:2]
        plan = _then(plan, Tensor.diagonal, 0, first, second)
        labels = [x for dim, x in enumerate(labels) if dim not in (first, second)] + repeated[:1]
    return Term(plan, {label: sizes[label] for label in labels})


def _sizes(terms: Sequence[Term]) -> dict[Label, int]:
    sizes: dict[Label, int] = {}
    for term in terms:
        for label, size in term.sizes.items():
            (sizes[label],) = shapes.broadcast("einsum", (sizes.get(label, 1),), (size,))
    return sizes


def _output(equation: str, known: Collection[Label]) -> list[Label]:
    """The result's labels. With no arrow: `...`, then the letters that occur once, in order."""
    inputs, arrow, text = equation.partition("->")
    if not arrow:
        text = "..." + "".join(letter for letter in LETTERS if inputs.count(letter) == 1)
    labels = _labels(text, hidden=sum(isinstance(label, int) for label in known))
    if len(set(labels)) != len(labels) or any(label not in known for label in labels):
        raise errors.runtime("einsum", f"{text!r} repeats a letter, or has one that no operand has")
    return labels


def _without_stretched(term: Term, sizes: dict[Label, int]) -> Term:
    """A dimension that would be broadcast says nothing, so it is dropped."""
    kept = {label: size for label, size in term.sizes.items() if size == sizes[label]}
    if kept == term.sizes:
        return term
    return Term(_then(term.plan, reshape, tuple(kept.values())), kept)


def _contract(a: Term, b: Term, needed: Sequence[Label]) -> Term:
    """The product of two terms, summed over the labels that aren't `needed` later."""
    a, b = a.keeping([*needed, *b.sizes]), b.keeping([*needed, *a.sizes])
    sizes = a.sizes | b.sizes
    kept = [label for label in needed if label in sizes]
    summed = [label for label in a.sizes if label not in needed]
    if not summed:
        return Term(_combined(mul, a.aligned(kept), b.aligned(kept)), {x: sizes[x] for x in kept})
    batch = [label for label in kept if label in a.sizes and label in b.sizes]
    rows = [label for label in kept if label not in b.sizes]
    columns = [label for label in kept if label not in a.sizes]
    if rows and columns and kept.index(columns[-1]) < kept.index(rows[0]):
        a, b, rows, columns = b, a, columns, rows  # so that the result lies in the order asked for
    stack = [[label] for label in batch]
    left, right = a.arranged(*stack, rows, summed), b.arranged(*stack, summed, columns)
    sizes = {label: sizes[label] for label in (*batch, *rows, *columns)}
    plan = _combined(matmul, left, right)
    if len(rows) != 1 or len(columns) != 1:
        plan = _then(plan, reshape, tuple(sizes.values()))
    return Term(plan, sizes)


@shapes.remembered
def _plan(equation: str, operand_shapes: tuple[Shape, ...]) -> Plan:
    equation, count = equation.replace(" ", ""), len(operand_shapes)
    texts = equation.partition("->")[0].split(",")
    if len(texts) != count:
        raise errors.runtime("einsum", f"{equation!r} doesn't describe {count} operands")
    terms = [_term(texts[n], n, shape) for n, shape in enumerate(operand_shapes)]
    sizes = _sizes(terms)
    output = _output(equation, sizes)
    result, *waiting = [_without_stretched(term, sizes) for term in terms]
    while waiting:
        term = waiting.pop(0)
        needed = dict.fromkeys([*output, *[label for later in waiting for label in later.sizes]])
        result = _contract(result, term, list(needed))
    # The last view makes a new tensor even where there was nothing to do.
    shape = tuple([sizes[label] for label in output])
    return _then(result.keeping(output).aligned(output), reshape, shape)


def _from_sublists(args: Sequence[Any]) -> tuple[str, Sequence[Tensor]]:
    """The other spelling: `einsum(a, [0, 1], b, [1, 2], [0, 2])`."""

    def text(sublist: Sequence[Any]) -> str:
        if any(number is not Ellipsis and number not in range(len(LETTERS)) for number in sublist):
            raise errors.value("einsum", f"subscripts must be 0 to {len(LETTERS) - 1}, or ...")
        return "".join("..." if number is Ellipsis else LETTERS[number] for number in sublist)

    output = "->" + text(args[-1]) if len(args) % 2 else ""
    return ",".join(map(text, args[1::2])) + output, args[:-1:2]


@function()
def einsum(*args: Any) -> Tensor:
    """`einsum("ij,jk->ik", a, b)`: multiply, and sum over the letters that the result lacks."""
    if len(args) < 2:
        raise errors.value("einsum", "expected an equation and at least one operand")
    equation, operands = (args[0], args[1:]) if isinstance(args[0], str) else _from_sublists(args)
    if len(operands) == 1 and isinstance(operands[0], (list, tuple)):
        operands = operands[0]
    operands = tensor_list("einsum", operands)
    return _plan(equation, tuple([tensor._shape for tensor in operands]))(operands)


def _paired_dims(a: Tensor, b: Tensor, dims: Any) -> tuple[shapes.Shape, shapes.Shape]:
    dims = dims.tolist() if isinstance(dims, Tensor) else dims
    if isinstance(dims, (list, tuple)) and len(dims) == 2:
        left, right = (shapes.integers("tensordot", "dims", [part]) for part in dims)
        return shapes.wrap_dims("tensordot", left, a.ndim), shapes.wrap_dims(
            "tensordot", right, b.ndim
        )
    (count,) = shapes.integers("tensordot", "dims", [dims])
    if not 0 <= count <= min(a.ndim, b.ndim):
        raise errors.runtime(
            "tensordot", f"can't pair {count} dimensions of {a._shape} and {b._shape}"
        )
    return tuple(range(a.ndim - count, a.ndim)), tuple(range(count))


@function()
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Sum products over a's last `dims` dimensions and b's first, or over two lists of them."""
    check_same_dtype("tensordot", a, b)
    left, right = _paired_dims(a, b, dims)
    if len(left) != len(right):
        raise errors.runtime("tensordot", f"can't pair the dimensions {left} with {right}")
    a_text, partner = LETTERS[: a.ndim], dict(zip(right, left))
    b_text = "".join(LETTERS[partner.get(dim, a.ndim + dim)] for dim in range(b.ndim))
    return einsum(f"{a_text},{b_text}", a, b).to(a.dtype).contiguous()
