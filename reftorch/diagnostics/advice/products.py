"""Advice on matrix products."""

from collections.abc import Iterator

from reftorch.base import dtypes
from reftorch.base.shapes import Shape
from reftorch.diagnostics.advice.call import Call, advises
from reftorch.diagnostics.advice.facts import clashing_dims

_RANKS = {"mm": (2, 2), "bmm": (3, 3), "mv": (2, 1), "dot": (1, 1)}


def _multiplies(name: str, a: Shape, b: Shape) -> bool:
    if name in _RANKS and ((len(a), len(b)) != _RANKS[name] or a[:-2] != b[:-2]):
        return False
    return bool(a and b) and a[-1] == b[-2:][0] and not clashing_dims([a[:-2], b[:-2]])


def _swapped(shape: Shape) -> Shape:
    return (*shape[:-2], *shape[-2:][::-1])


@advises("matmul", *_RANKS)
def matrix_product(call: Call) -> Iterator[str]:
    a, b = call["a"]._shape, call["b"]._shape
    if call.kind != "shape" or not a or not b:
        return
    if _multiplies("matmul", a, b):
        yield f"{call.name} is strict about dimensions; a @ b accepts these shapes"
    elif a[-1] == b[-2:][0]:
        for label, shape in (("a", a), ("b", b)):
            batch = [dim - 2 for dim in clashing_dims([a[:-2], b[:-2]]) if len(shape) >= 2 - dim]
            call.mark(label, *batch, note="batch dimensions must broadcast" if label == "b" else "")
    else:
        call.rows["b"].shift = int(len(b) > 1)
        call.mark("a", -1)
        call.mark("b", -len(b[-2:]), note="must equal a's last dimension")
        if call["a"].dtype is call["b"].dtype is not dtypes.bool_:
            yield from _transposes(call.name, a, b)


def _transposes(name: str, a: Shape, b: Shape) -> Iterator[str]:
    if _multiplies(name, a, _swapped(b)):
        fix = "b.mT" if len(b) > 2 else "b.T"
        yield f"b's last dimension is {b[-1]}; did you mean to transpose it, `{fix}`?"
    if _multiplies(name, _swapped(a), b):
        fix = "a.mT" if len(a) > 2 else "a.T"
        yield f"a's dimension before the last is {a[-2]}; did you mean to transpose it, `{fix}`?"
    if len(a) == len(b) == 2 and b[1] == a[0] and b[1] != a[1] and a[0] != b[0]:
        yield "the other order fits: b @ a"
