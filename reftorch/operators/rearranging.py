"""Copies with the elements reversed, rotated or repeated."""

from collections.abc import Sequence

from reftorch.base import dtypes, errors, shapes
from reftorch.base.memory_format import contiguous_format, strides_like
from reftorch.base.shapes import Shape, replaced, wrap_dim
from reftorch.compute import casting
from reftorch.core import transfer
from reftorch.core.bounds import with_bounds_of
from reftorch.core.creation import positions
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.declare import method, operator
from reftorch.operators.checks import NOT_NEGATIVE, check_values, require
from reftorch.operators.creation import Sizes
from reftorch.operators.gather import scatter_add, take
from reftorch.operators.joining import cat
from reftorch.operators.reshaping import as_own
from reftorch.operators.slicing import slice_view


@primitive(x=lambda grad, axis: _flip(grad, axis))  # type: ignore[has-type]
def _flip(x: Tensor, axis: Shape) -> Tensor:
    """A copy in reverse order along `axis`."""
    if x._dtype.is_shell and any(x.stride(dim) == 1 and x._shape[dim] > 1 for dim in axis):
        raise errors.shell_dtype("flip", x._dtype)  # PyTorch flips these only by copying whole rows
    backend = x._backend
    flipped = backend.xp.flip(x._array, axis=axis) if axis else x._array
    strides = x._strides and strides_like(x._layout)
    out = wrap(casting.cast(backend, flipped, x.dtype, x.dtype), x.dtype, backend, strides)
    return with_bounds_of(out, [x])


def _listed(name: str, args: Sequence[Sizes], keyword: Sizes | None) -> Shape:
    """The integers of a call that may be spelt `f(0, 1)`, `f((0, 1))` or `f(dims=(0, 1))`."""
    if bool(args) == (keyword is not None):
        raise errors.argument(name, "expected one list of integers")
    return shapes.integers(name, "an entry", args or [keyword])


@operator()
def flip(input: Tensor, *listed: Sizes, dims: Sizes | None = None) -> Tensor:
    """A copy in reverse order along these dimensions."""
    axis = shapes.wrap_dims("flip", _listed("flip", listed, dims), input.ndim)
    return _flip(input, axis if input.ndim else ())


@operator()
def flipud(input: Tensor) -> Tensor:
    """A copy that is upside down: `flip` along dimension 0."""
    if input.ndim < 1:
        raise errors.shape("flipud", "a 0-d tensor has no dimension to flip")
    return _flip(input, (0,))


@operator()
def fliplr(input: Tensor) -> Tensor:
    """A copy with left and right swapped: `flip` along dimension 1."""
    if input.ndim < 2:
        raise errors.shape("fliplr", f"expected at least 2 dimensions, got shape {input._shape}")
    return _flip(input, (1,))


@operator()
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy after `k` quarter turns, from the first of `dims` toward the second."""
    plane = shapes.integers("rot90", "a dimension", [dims])
    if len(plane) != 2 or not all(-input.ndim <= dim < input.ndim for dim in plane):
        raise errors.runtime("rot90", f"{plane} are not two dimensions of shape {input._shape}")
    first, second = shapes.wrap_dims("rot90", plane, input.ndim)
    turns = k % 4
    flipped = _flip(input, [(), (second,), (first, second), (first,)][turns])
    return as_own(flipped.transpose(first, second)) if turns % 2 else flipped.contiguous()


@operator()
def roll(input: Tensor, shifts: Sizes, dims: Sizes = ()) -> Tensor:
    """A circular shift along `dims`, or of the flattened tensor."""
    steps, along = (shapes.integers("roll", "an entry", [given]) for given in (shifts, dims))
    if len(steps) != max(len(along), 1):
        raise errors.runtime("roll", f"got {len(steps)} shifts for {len(along)} dimensions")
    if not along:
        return as_own(roll(input.flatten(), steps, 0).reshape(input._shape))
    for step, dim in zip(steps, along):
        size, dim = input.size(dim), wrap_dim("roll", dim, len(input._shape))
        cut = -step % size if size else 0
        input = cat(
            [slice_view(input, dim, cut, size - cut, 1), slice_view(input, dim, 0, cut, 1)], dim
        )
    return input


def _stretched(x: Tensor, gaps: Shape, filled: Shape, shape: Shape) -> Tensor:
    """View `x` with new dimensions of size 1, stretch those, and copy the result into `shape`."""
    copy = transfer.clone(x.reshape(gaps).expand(filled), contiguous_format)
    return as_own(copy.view(shape))


@method()
def repeat(self: Tensor, *sizes: Sizes, repeats: Sizes | None = None) -> Tensor:
    """Copies of the whole tensor, so many along each dimension."""
    counts = shapes.new_shape("repeat", _listed("repeat", sizes, repeats))
    if len(counts) < self.ndim:
        raise errors.shape("repeat", f"got only {len(counts)} counts for shape {self._shape}")
    pairs = list(zip(counts, (1,) * (len(counts) - self.ndim) + self._shape))
    # Sizes of 1 are left out of the steps between, since a backend limits the dimensions.
    steps = [step for count, size in pairs for step in ((1, count), (size, size)) if step[1] != 1]
    gaps, filled = tuple(before for before, _ in steps), tuple(after for _, after in steps)
    return _stretched(self, gaps, filled, tuple(count * size for count, size in pairs))


@operator()
def tile(input: Tensor, *listed: Sizes, dims: Sizes | None = None) -> Tensor:
    """`repeat`, in which counts that are missing at the front are 1."""
    counts = _listed("tile", listed, dims)
    return repeat(input, (1,) * (input.ndim - len(counts)) + counts)


@operator()
def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeat each slice along `dim`, or each element: [a, b] twice gives [a, a, b, b].

    Given only a vector of counts, it repeats the numbers 0, 1, 2, ...
    """
    name = "repeat_interleave"
    if repeats is None:
        steps = positions((input.numel(),), (0,), input._backend)
        input, repeats = transfer.cast(steps, input.dtype), input
    x = input.flatten() if dim is None else input
    size, dim = x.size(dim or 0), wrap_dim(name, dim or 0, x.ndim)
    if isinstance(repeats, Tensor):
        sources = _sources(transfer.to_device_of(name, x, repeats), size, output_size)
        return take(x, [sources], dim, None)
    (count,) = shapes.new_shape(name, [repeats])
    if output_size not in (None, size * count):
        raise _wrong_output_size(output_size, size * count)
    gaps, filled = replaced(x._shape, dim, size, 1), replaced(x._shape, dim, size, count)
    return _stretched(x, gaps, filled, replaced(x._shape, dim, size * count))


def _wrong_output_size(given: int | None, actual: int) -> Exception:
    return errors.shape("repeat_interleave", f"output_size is {given}, but should be {actual}")


def _sources(counts: Tensor, size: int, output_size: int | None) -> Tensor:
    """Each of `size` positions, as often as it is counted: [2, 0, 1] gives [0, 0, 2]."""
    name = "repeat_interleave"
    if counts.dtype not in (dtypes.int32, dtypes.int64):
        raise errors.dtype_not_implemented(name, counts.dtype)
    if counts.ndim > 1 or counts.numel() not in (1, size):
        raise errors.shape(name, f"expected 1 count or {size}, got shape {counts._shape}")
    require(counts, NOT_NEGATIVE, name, "counts can't be negative")
    counted = counts.expand(size).sum()
    if output_size is None:
        total = int(counted)
    else:
        (total,) = shapes.new_shape(name, [output_size])
        check_values(counted, ((total, total),), lambda actual: _wrong_output_size(total, actual))
    # An output position's source is the number of runs that have ended by then.
    ends = counts.expand(size).cumsum(0)
    return scatter_add(ends.new_ones(size), [ends], 0, (total + 1,))[:total].cumsum(0)
