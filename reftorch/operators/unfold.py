"""Sliding windows over images: their geometry, and the pair `unfold` and `fold`.

A tap is one position within the kernel.
"""

from reftorch.base import errors, shapes
from reftorch.base.dtypes import Number
from reftorch.base.shapes import Shape
from reftorch.base.window import Window
from reftorch.compute.convolution import channels_first, channels_last
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap
from reftorch.operators.creation import Sizes
from reftorch.operators.matmul import narrowed, widened


def per_dim(name: str, argument: str, value: Sizes, ndim: int) -> Shape:
    """One integer for each spatial dimension, from that many or from a single one."""
    if type(value) is int:
        return (value,) * ndim
    values = shapes.integers(name, argument, [value])
    if len(values) not in (1, ndim):
        raise errors.runtime(name, f"{argument} needs 1 or {ndim} values, got {values}")
    return values if len(values) == ndim else values * ndim


def check_geometry(
    name: str, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape
) -> None:
    if min(*kernel, *stride, *dilation) <= 0 or min(padding) < 0:
        given = f"{kernel=}, {stride=}, {dilation=}, {padding=}"
        raise errors.runtime(name, f"sizes must be positive and padding not negative: {given}")


@shapes.remembered
def slide(
    name: str,
    image: Shape,
    kernel: Shape,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    after: Shape | None = None,
    ceil_mode: bool = False,
) -> Window:
    """The window's geometry. The far side is padded like the near one, unless `after` is given."""
    check_geometry(name, kernel, stride, padding, dilation)
    output = []
    for dim, size in enumerate(image):
        padded = padding[dim] + size + (after or padding)[dim]
        room = padded - (dilation[dim] * (kernel[dim] - 1) + 1)
        steps = -(-room // stride[dim]) if ceil_mode else room // stride[dim]
        if ceil_mode and steps * stride[dim] >= padding[dim] + size:
            steps -= 1  # a last window may stick out, but must start within the image
        output.append(steps + 1)
    if min(output) <= 0 or 0 in image:
        problem = f"kernel {kernel} with dilation {dilation} is larger than the input {image}"
        raise errors.shape(name, f"{problem} with padding {padding}")
    return Window(image, tuple(output), kernel, stride, padding, dilation)


def smallest_image(positions: int, kernel: int, stride: int, padding: int, dilation: int) -> int:
    """The least size of a dimension in which a window finds this many positions."""
    return (positions - 1) * stride + (kernel - 1) * dilation + 1 - 2 * padding


@primitive("im2col", x=lambda grad, window: fold(grad, window))  # type: ignore[has-type]
def unfold(x: Tensor, window: Window, fill: Number) -> Tensor:
    """All the windows: (batch, channels, *image) to (batch, *kernel, channels, *output)."""
    backend, xp, (batch, channels) = x._backend, x._backend.xp, x._shape[:2]
    patches = backend.unfold(channels_last(xp, x._array), window, fill, by_tap=True)
    by_dim = xp.reshape(patches, (batch, *window.output, *window.kernel, channels))
    first_tap = len(window.image) + 1
    order = (0, *range(first_tap, 2 * first_tap), *range(1, first_tap))
    return wrap(xp.permute_dims(by_dim, order), x._dtype, backend)


@primitive("col2im", patches=lambda grad, window: unfold(grad, window, 0))
def fold(patches: Tensor, window: Window) -> Tensor:
    """The transpose of `im2col`: each window's values are added to the pixels that it covers."""
    backend, xp, shape = patches._backend, patches._backend.xp, patches._shape
    channel = len(window.image) + 1
    order = (0, *range(channel + 1, 2 * channel), *range(1, channel + 1))
    by_dim = xp.permute_dims(widened(patches), order)
    rows = xp.reshape(by_dim, (shape[0], *window.output, window.taps, shape[channel]))
    return narrowed(channels_first(xp, backend.fold(rows, window)), patches)


def _arranged_back(grad: Tensor, x_shape: Shape, split: Shape, order: Shape) -> Tensor:
    permuted = tuple([split[dim] for dim in order])
    return rearranged(grad, permuted, shapes.inverse_permutation(order), x_shape, None)


@primitive(conjugate=False, x=_arranged_back)
def rearranged(x: Tensor, split: Shape, order: Shape, shape: Shape, copy: bool | None) -> Tensor:
    """`x.reshape(split).permute(order).reshape(shape)`. Unless a `copy`, it mustn't be written."""
    xp = x._backend.xp
    permuted = xp.permute_dims(xp.reshape(x._array, split), order)
    return wrap(xp.reshape(permuted, shape, copy=copy), x._dtype, x._backend)
