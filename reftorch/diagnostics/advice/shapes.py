"""Advice on broadcasting, reshaping, joining and indexing."""

import math
from collections.abc import Iterator

from reftorch.base import shapes
from reftorch.base.shapes import Shape, stretches_to
from reftorch.diagnostics.advice.call import Call, advises
from reftorch.diagnostics.advice.facts import clashing_dims, listed, product
from reftorch.dispatch.pointwise import is_pointwise

_BROADCASTING = {"div", "floor_divide", "isclose", "allclose", "mse_loss", "l1_loss", "huber_loss"}


@advises()
def broadcasting(call: Call) -> Iterator[str]:
    name = call.name.rstrip("_")
    if call.kind != "shape" or not (name in _BROADCASTING or is_pointwise(name)):
        return
    operands = {label: row.shape for label, row in call.rows.items()}
    clashes = clashing_dims(operands.values())
    for label, shape in operands.items():
        call.mark(label, *[dim for dim in clashes if len(shape) >= -dim and shape[dim] != 1])
    if not clashes or len(operands) != 2:
        return
    (first, a), (second, b) = operands.items()
    if (name != call.name or name.endswith("loss")) and not call[first].is_floating_point():
        return  # the dtypes might be refused next
    if stretches_to(b[::-1], a) and len(b) == 2:
        yield f"{second} fits if its dimensions are swapped: `{second}.T`"
    elif len(b) < len(a):
        yield from _line_up(second, b, first, a)
    elif name == call.name:  # the first operand of an in-place operator can't be stretched
        yield from _line_up(first, a, second, b)


def _line_up(label: str, short: Shape, other: str, long: Shape) -> Iterator[str]:
    """Shapes line up at the right, but people often mean the left, or the channels."""
    fits = [n for n in range(1, len(long) - len(short) + 1) if stretches_to(short + (1,) * n, long)]
    if len(fits) == 1:
        fix = (
            f"{label}.unsqueeze(-1)"
            if fits == [1]
            else f"{label}.reshape({listed(short + (1,) * fits[0])})"
        )
        dim = len(long) - len(short) - fits[0]
        yield f"shapes line up at the right. To start at {other}'s dimension {dim}, use `{fix}`"


@advises("view", "reshape")
def reshaping(call: Call) -> Iterator[str]:
    x, names = call["input"], ("shape", "size") if call.name == "view" else ("sizes", "shape")
    wanted = shapes.integers(call.name, "a size", call[names[0]] or [call[names[1]]])
    known = math.prod(size for size in wanted if size != -1)
    if call.kind != "shape" or not x.numel() or not known or wanted.count(-1) > 1 or not wanted:
        return
    if x.numel() == known or (-1 in wanted and x.numel() % known == 0):
        if not x.is_contiguous() and min(wanted) >= -1:
            yield "a transpose or slice has left it out of order in memory: `input.contiguous()`"
        return
    each = math.prod(x._shape[1:])
    if len(wanted) == 2 and x.ndim > 2 and wanted[0] in (-1, x._shape[0]) and wanted[1] > 0:
        call.mark("input", *range(1, x.ndim))
        yield (
            f"each sample holds {product(x._shape[1:])} values, not {wanted[1]}: "
            f"use input.flatten(1), and size the next layer to {each}"
        )
    elif x.ndim > 1 and min(wanted) > 0 and math.prod(wanted[1:]) == each:
        call.mark("input", 0)
        fix = f"use the shape ({listed((-1, *wanted[1:]))})"
        yield f"this batch has {x._shape[0]} samples, not {wanted[0]}: {fix}"
    elif x.ndim:
        needs = f"a multiple of {known}" if -1 in wanted else str(known)
        yield f"it holds {product(x._shape)} values, and that shape needs {needs}"


@advises("cat", "stack")
def joining(call: Call) -> Iterator[str]:
    is_cat = call.name == "cat"
    operands = {
        name: row.shape for name, row in call.rows.items() if row.shape != (0,) or not is_cat
    }
    if call.kind != "shape" or len(set(operands.values())) < 2:
        return
    if len({len(shape) for shape in operands.values()}) > 1:
        yield from _missing_dim(operands, call["dim"]) if is_cat and len(operands) == 2 else ()
        return
    (first, a), *rest = operands.items()
    sizes = [set(column) for column in zip(*operands.values())]
    differing = [dim for dim in range(len(a)) if len(sizes[dim]) > 1]
    clashes = [dim for dim in differing if not is_cat or dim != call["dim"] % len(a)]
    label, b = next((name, b) for name, b in rest if any(a[dim] != b[dim] for dim in clashes))
    call.mark(first, *[dim for dim in clashes if a[dim] != b[dim]])
    call.mark(label, *call.rows[first].marked, note=f"must equal {first}'s")
    if len(a) == 4 and min(clashes) >= 2 and all(abs(a[d] - b[d]) <= 1 for d in clashes):
        why = "pooling an odd size rounds down, and doubling doesn't undo that"
        yield f"{why}: upsample to the other's size, with size={max(a[2:], b[2:])}"
    elif len(differing) == 1:
        yield f"they differ only in dimension {clashes[0]}: use torch.cat(..., dim={clashes[0]})"


def _missing_dim(operands: dict[str, Shape], dim: int) -> Iterator[str]:
    (label, short), (_, long) = sorted(operands.items(), key=lambda item: len(item[1]))
    if long and -len(long) <= dim < len(long) and shapes.replaced(long, dim % len(long)) == short:
        yield f"{label} lacks the dimension to join along: `{label}.unsqueeze({dim})`"


@advises()
def dimensions(call: Call) -> Iterator[str]:
    dim, x = call.arguments.get("dim"), next(iter(call.tensors.values()), None)
    if call.kind == "index" and type(dim) is int and x is not None and dim == x.ndim > 0:
        yield f"dimensions count from 0, so the last of these {x.ndim} is {dim - 1}, or -1"


@advises("item", "_to_int", "_to_float")
def one_number(call: Call) -> Iterator[str]:
    if call["input"].numel() > 1:
        yield "reduce it first, as in `input.sum()`, or use tolist() for all the values"
