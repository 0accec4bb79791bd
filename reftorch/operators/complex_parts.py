"""Taking complex numbers apart and putting them together."""

from collections.abc import Callable

from reftorch.base import dtypes, errors, shapes
from reftorch.base.dtypes import DType
from reftorch.base.layout import Layout
from reftorch.core.complex_storage import ComplexCells, RealCells, translated
from reftorch.core.parts import join_parts, split_parts
from reftorch.core.primitive import Primitive
from reftorch.core.rules import rules_by_kind
from reftorch.core.tensor import Tensor
from reftorch.core.views import bare_view
from reftorch.dispatch.declare import Out, attribute, function
from reftorch.dispatch.operands import Operand
from reftorch.operators.joining import stack


def _retyped_view(x: Tensor, layout: Layout, dtype: DType) -> Tensor:
    """A view of complex numbers as pairs of real ones, or the reverse."""
    x._backend.native(dtype)  # which refuses a dtype that the backend lacks
    view = bare_view(x, layout)
    kind = ComplexCells if dtype.is_complex else RealCells
    view._memory, view._dtype = translated(x._storage, kind), dtype
    return view


def _declare(name: str, rule: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    return Primitive(name, _retyped_view, rules_by_kind(["x"], {"x": rule}, conjugate=False))


_as_real = _declare("view_as_real", lambda grad: join_parts(grad))
_as_complex = _declare("view_as_complex", lambda grad: split_parts(grad))


@function()
def view_as_real(input: Tensor) -> Tensor:
    """A view of a complex tensor, with the real and imaginary parts along a new last dimension."""
    if not input.dtype.is_complex:
        raise errors.dtype("view_as_real", f"expected a complex tensor, got {input.dtype}")
    layout = input._layout.in_parts()
    return _as_real(input, layout, input.dtype.to_real())


@function()
def view_as_complex(input: Tensor) -> Tensor:
    """A view of a float tensor whose last dimension holds real and imaginary parts."""
    name, (shape, strides, offset) = "view_as_complex", input._layout
    _check_part_dtype(name, input)
    if shape[-1:] != (2,):
        raise errors.shape(name, f"the last dimension must have size 2, got shape {shape}")
    steps = [stride for size, stride in zip(shape[:-1], strides) if size != 1]
    if strides[-1] != 1 or any(step % 2 for step in (*steps, offset)):
        problem = f"each pair must start at an even cell, but strides are {strides} from {offset}"
        raise errors.runtime(name, problem, "make a copy with .clone().contiguous() first")
    layout = Layout(shape[:-1], tuple([stride // 2 for stride in strides[:-1]]), offset // 2)
    return _as_complex(input, layout, input.dtype.to_complex())


def _check_part_dtype(name: str, part: Tensor) -> None:
    if part.dtype not in (dtypes.float32, dtypes.float64):
        problem = f"the parts of a complex number must be float32 or float64, not {part.dtype}"
        raise errors.unsupported(name, problem)


@function()
def real(input: Tensor) -> Tensor:
    """A view of the real parts. A real tensor is its own."""
    return view_as_real(input).select(-1, 0) if input.dtype.is_complex else input


@function()
def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts of a complex tensor."""
    if not input.dtype.is_complex:
        raise errors.dtype("imag", f"a tensor of {input.dtype} has no imaginary part")
    return view_as_real(input).select(-1, 1)


def _setter(part: Callable[[Tensor], Tensor]) -> Callable[[Tensor, Operand], None]:
    def assign(self: Tensor, value: Operand) -> None:
        part(self).copy_(value)

    return assign


attribute("real", setter=_setter(real))(real)
attribute("imag", setter=_setter(imag))(imag)


def _check_parts(name: str, first: Tensor, second: Tensor) -> None:
    _check_part_dtype(name, first)
    if first.dtype is not second.dtype:
        raise errors.dtype(name, f"expected one dtype, got {first.dtype} and {second.dtype}")


@function(out=Out.STRICT)
def complex(real: Tensor, imag: Tensor) -> Tensor:
    """`real + 1j * imag`."""
    _check_parts("complex", real, imag)
    shape = shapes.broadcast_all("complex", [real._shape, imag._shape])
    pairs = stack([real.expand(shape), imag.expand(shape)], -1)
    return join_parts(pairs)


@function(out=Out.STRICT)
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """`abs * exp(1j * angle)`, for angles in radians."""
    _check_parts("polar", abs, angle)
    return complex(abs * angle.cos(), abs * angle.sin())
