"""Convolution, in one, two or three dimensions.

A convolution is linear in its input and in its weight. So it forms a closed family with its two
gradients: the derivatives of each of the three are the other two.
"""

from collections.abc import Callable, Sequence

from reftorch.base import dtypes, errors, shapes
from reftorch.base.memory_format import image_strides
from reftorch.base.shapes import Shape
from reftorch.base.window import Window
from reftorch.core.tensor import Tensor
from reftorch.ops.creation import Sizes
from reftorch.ops.declare import function
from reftorch.ops.matmul import narrowed, widened, with_bias
from reftorch.ops.operands import check_same_dtype
from reftorch.ops.primitive import differentiable
from reftorch.ops.reshaping import as_own
from reftorch.ops.windows import per_dim, slide


@differentiable(
    "Convolution",
    x=lambda grad, weight, window, groups: _image_grad(grad, weight, window, groups),  # type: ignore[has-type]
    weight=lambda grad, x, window, groups: _weight_grad(grad, x, window, groups),  # type: ignore[has-type]
    bias=lambda grad: grad.sum((0, *range(2, grad.ndim))),
)
def _convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int
) -> Tensor:
    array = x._backend.convolve(widened(x), widened(weight), window, groups)
    if bias is not None:
        per_channel = x._backend.xp.reshape(widened(bias), (-1, *[1] * len(window.image)))
        array = with_bias(array, per_channel, x)
    return narrowed(array, x, image_strides(tuple(array.shape), x._layout, weight._layout))


@differentiable(
    "ConvolutionImageGrad",
    g=lambda grad, weight, window, groups: _convolve(grad, weight, None, window, groups),
    weight=lambda grad, g, window, groups: _weight_grad(g, grad, window, groups),  # type: ignore[has-type]
)
def _image_grad(g: Tensor, weight: Tensor, window: Window, groups: int) -> Tensor:
    return narrowed(g._backend.convolve_image_grad(widened(g), widened(weight), window, groups), g)


@differentiable(
    "ConvolutionWeightGrad",
    g=lambda grad, x, window, groups: _convolve(x, grad, None, window, groups),
    x=lambda grad, g, window, groups: _image_grad(g, grad, window, groups),
)
def _weight_grad(g: Tensor, x: Tensor, window: Window, groups: int) -> Tensor:
    return narrowed(g._backend.convolve_weight_grad(widened(g), widened(x), window, groups), g)


def _convolution(
    ndim: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    name = f"conv{ndim}d"
    if input.ndim == ndim + 1:
        batch = input.unsqueeze(0)
        out = _convolution(ndim, batch, weight, bias, stride, padding, dilation, groups)
        return as_own(out.squeeze(0))
    _check_operands(name, ndim, input, weight, bias, shapes.integer(name, "groups", groups))
    kernel = weight._shape[2:]
    strides, dilations = (
        per_dim(name, "stride", stride, ndim),
        per_dim(name, "dilation", dilation, ndim),
    )
    before, after = _padding(name, padding, kernel, strides, dilations)
    window = slide(name, input._shape[2:], kernel, strides, before, dilations, after=after)
    return _convolve(input, weight, bias, window, groups)


def _check_operands(
    name: str, ndim: int, input: Tensor, weight: Tensor, bias: Tensor | None, groups: int
) -> None:
    if input.ndim != ndim + 2:
        wanted = f"{ndim + 1} dimensions, or {ndim + 2} with a batch"
        raise errors.shape(name, f"the input needs {wanted}; got shape {input._shape}")
    if weight.ndim != ndim + 2 or groups <= 0 or weight._shape[0] % groups:
        problem = f"a weight of shape {weight._shape} doesn't suit {ndim}-d and {groups=}"
        raise errors.shape(name, problem)
    if input._shape[1] != weight._shape[1] * groups:
        problem = f"expected input to have {weight._shape[1] * groups} channels"
        raise errors.shape(name, f"{problem}, but got {input._shape[1]} channels instead")
    if bias is not None and bias._shape != weight._shape[:1]:
        raise errors.shape(name, f"the bias needs shape {weight._shape[:1]}, got {bias._shape}")
    check_same_dtype(name, input, weight, bias)
    if input.dtype is dtypes.bool_:
        raise errors.dtype_not_implemented(name, input.dtype)


def _padding(
    name: str, padding: Sizes | str, kernel: Shape, stride: Shape, dilation: Shape
) -> tuple[Sequence[int], Sequence[int]]:
    """The padding before and after each dimension."""
    if padding == "same":
        if any(step != 1 for step in stride):
            raise errors.runtime(name, "padding='same' is not possible with a stride")
        totals = [spacing * (size - 1) for size, spacing in zip(kernel, dilation)]
        return [total // 2 for total in totals], [total - total // 2 for total in totals]
    if isinstance(padding, str) and padding != "valid":
        raise errors.runtime(name, f"padding must be 'same', 'valid' or sizes, not {padding!r}")
    sizes = per_dim(name, "padding", 0 if isinstance(padding, str) else padding, len(kernel))
    return sizes, sizes


def _declare(ndim: int) -> Callable[..., Tensor]:
    def convolve(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """Slide filters of shape (out, in / groups, *kernel) over (batch, in, *image)."""
        return _convolution(ndim, input, weight, bias, stride, padding, dilation, groups)

    convolve.__name__ = convolve.__qualname__ = f"conv{ndim}d"
    return function()(convolve)


conv1d, conv2d, conv3d = _declare(1), _declare(2), _declare(3)
