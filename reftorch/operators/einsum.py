"""Sums of products, written with a letter for each dimension.

Two operands at a time are brought into the shapes (batch, rows, summed) and (batch, summed,
columns), so that a matrix product does the work.
"""

import math
import re
import string
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from reftorch.base import errors, shapes
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import function
from reftorch.dispatch.operands import check_same_dtype
from reftorch.operators.joining import tensor_list
from reftorch.operators.matmul import matmul

# A letter; or -1, -2, ... for the dimensions that `...` stands for, counted from their end.
Label = str | int
LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class Term(NamedTuple):
    tensor: Tensor
    labels: list[Label]

    def arranged(self, *groups: Sequence[Label]) -> Tensor:
        """The tensor, with one dimension for each group of labels."""
        dims = [[self.labels.index(label) for label in group] for group in groups]
        shape = [math.prod(self.tensor._shape[dim] for dim in group) for group in dims]
        return self.tensor.permute([dim for group in dims for dim in group]).reshape(shape)

    def aligned(self, labels: Sequence[Label]) -> Tensor:
        """The tensor, with a dimension for each of `labels`: of size 1 if it has no such label."""
        return self.arranged(*[[label] if label in self.labels else [] for label in labels])

    def keeping(self, needed: Collection[Label]) -> "Term":
        """The sum over all other labels."""
        dims = [dim for dim, label in enumerate(self.labels) if label not in needed]
        kept = [label for label in self.labels if label in needed]
        return Term(self.tensor.sum(dims), kept) if dims else self


def _labels(text: str, hidden: int) -> list[Label]:
    """The labels in one part of an equation, where `...` stands for `hidden` dimensions."""
    match = _TERM.fullmatch(text)
    if match is None:
        raise errors.runtime("einsum", f"{text!r} must be letters, with at most one '...'")
    before, ellipsis, after = match.groups()
    return [*before, *(range(-hidden, 0) if ellipsis else ()), *after]


def _term(text: str, tensor: Tensor) -> Term:
    labels = _labels(text, tensor.ndim - len(text.replace("...", "")))
    if len(labels) != tensor.ndim:
        raise errors.shape("einsum", f"subscripts {text!r} don't match shape {tensor._shape}")
    # A repeated letter asks for a diagonal.
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first, second = [dim for dim, label in enumerate(labels) if label == repeated[0]][:2]
        if tensor._shape[first] != tensor._shape[second]:
            raise errors.shape("einsum", f"{repeated[0]!r} has two sizes within {text!r}")
        tensor = tensor.diagonal(0, first, second)
        labels = [x for dim, x in enumerate(labels) if dim not in (first, second)] + repeated[:1]
    return Term(tensor, labels)


def _sizes(terms: Sequence[Term]) -> dict[Label, int]:
    sizes: dict[Label, int] = {}
    for tensor, labels in terms:
        for label, size in zip(labels, tensor._shape):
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
    labels = [x for x, size in zip(term.labels, term.tensor._shape) if size == sizes[x]]
    return Term(term.tensor.reshape([sizes[label] for label in labels]), labels)


def _contract(a: Term, b: Term, needed: Sequence[Label], sizes: dict[Label, int]) -> Term:
    """The product of two terms, summed over the labels that aren't `needed` later."""
    a, b = a.keeping([*needed, *b.labels]), b.keeping([*needed, *a.labels])
    kept = [label for label in needed if label in a.labels or label in b.labels]
    summed = [label for label in a.labels if label not in needed]
    if not summed:
        return Term(a.aligned(kept) * b.aligned(kept), kept)
    batch = [label for label in kept if label in a.labels and label in b.labels]
    rows = [label for label in kept if label not in b.labels]
    columns = [label for label in kept if label not in a.labels]
    if rows and columns and kept.index(columns[-1]) < kept.index(rows[0]):
        a, b, rows, columns = b, a, columns, rows  # so that the result lies in the order asked for
    product = matmul(a.arranged(batch, rows, summed), b.arranged(batch, summed, columns))
    labels = [*batch, *rows, *columns]
    return Term(product.reshape([sizes[label] for label in labels]), labels)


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
    equation, operands = equation.replace(" ", ""), tensor_list("einsum", operands)
    texts = equation.partition("->")[0].split(",")
    if len(texts) != len(operands):
        raise errors.runtime("einsum", f"{equation!r} doesn't describe {len(operands)} operands")
    terms = [_term(text, tensor) for text, tensor in zip(texts, operands)]
    sizes = _sizes(terms)
    output = _output(equation, sizes)
    result, *waiting = [_without_stretched(term, sizes) for term in terms]
    while waiting:
        term = waiting.pop(0)
        needed = dict.fromkeys([*output, *[label for later in waiting for label in later.labels]])
        result = _contract(result, term, list(needed), sizes)
    return result.keeping(output).aligned(output)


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
