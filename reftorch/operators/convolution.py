"""Convolution, in one, two or three dimensions.

A convolution is linear in its input and in its weight. So it forms a closed family with its two
gradients: the derivatives of each of the three are the other two. The gradient for the input is
also a layer in its own right, the transposed convolution.
"""

from collections.abc import Callable

from reftorch.base import dtypes, errors
from reftorch.base.memory_format import image_strides
from reftorch.base.shapes import Shape
from reftorch.base.window import Window
from reftorch.compute.formula import Array
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import function
from reftorch.dispatch.operands import check_same_dtype
from reftorch.operators.creation import Sizes
from reftorch.operators.matmul import narrowed, widened, with_bias
from reftorch.operators.reshaping import as_own
from reftorch.operators.unfold import check_geometry, per_dim, slide, smallest_image


def _bias_rule(grad: Tensor) -> Tensor:
    return grad.sum((0, *range(2, grad.ndim)))


def _finished(array: Array, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if bias is not None:
        per_channel = x._backend.xp.reshape(widened(bias), (-1, *[1] * (x.ndim - 2)))
        array = with_bias(array, per_channel, x)
    return narrowed(array, x, image_strides(tuple(array.shape), x._layout, weight._layout))


@primitive(
    "convolution",
    new_gradients=True,
    x=lambda grad, weight, window, groups: _transposed(grad, weight, None, window, groups),  # type: ignore[has-type]
    weight=lambda grad, x, window, groups: _weight_grad(grad, x, window, groups),  # type: ignore[has-type]
    bias=_bias_rule,
)
def _convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int
) -> Tensor:
    """`out[n, o, p] = bias[o] + sum(weight[o, c, k] * x[n, c, p * stride + k * dilation])`."""
    array = x._backend.convolve(widened(x), widened(weight), window, groups)
    return _finished(array, x, weight, bias)


@primitive(
    "transposed_convolution",
    new_gradients=True,
    g=lambda grad, weight, window, groups: _convolve(grad, weight, None, window, groups),
    weight=lambda grad, g, window, groups: _weight_grad(g, grad, window, groups),  # type: ignore[has-type]
    bias=_bias_rule,
)
def _transposed(
    g: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int
) -> Tensor:
    """The transposed convolution, which is a convolution's gradient for its input."""
    array = g._backend.convolve_image_grad(widened(g), widened(weight), window, groups)
    return _finished(array, g, weight, bias)


@primitive(
    "convolution_weight_grad",
    g=lambda grad, x, window, groups: _convolve(x, grad, None, window, groups),
    x=lambda grad, g, window, groups: _transposed(g, grad, None, window, groups),
)
def _weight_grad(g: Tensor, x: Tensor, window: Window, groups: int) -> Tensor:
    """A convolution's gradient for its weight."""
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
    _check_operands(name, ndim, input, weight, bias, groups)
    kernel = weight._shape[2:]
    strides, dilations = (
        per_dim(name, "stride", stride, ndim),
        per_dim(name, "dilation", dilation, ndim),
    )
    before, after = _padding(name, padding, kernel, strides, dilations)
    window = slide(name, input._shape[2:], kernel, strides, before, dilations, after=after)
    return _convolve(input, weight, bias, window, groups)


def _check_operands(
    name: str,
    ndim: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    groups: int,
    transposed: bool = False,
) -> None:
    if input.ndim != ndim + 2:
        wanted = f"{ndim + 1} dimensions, or {ndim + 2} with a batch"
        raise errors.shape(name, f"the input needs {wanted}; got shape {input._shape}")
    if weight.ndim != ndim + 2 or groups <= 0 or weight._shape[0] % groups:
        problem = f"a weight of shape {weight._shape} doesn't suit {ndim}-d and {groups=}"
        raise errors.shape(name, problem)
    outputs, inputs = weight._shape[0], weight._shape[1] * groups
    if transposed:
        outputs, inputs = inputs, outputs
    if input._shape[1] != inputs:
        problem = f"expected input to have {inputs} channels"
        raise errors.shape(name, f"{problem}, but got {input._shape[1]} channels instead")
    if bias is not None and bias._shape != (outputs,):
        raise errors.shape(name, f"the bias needs shape {(outputs,)}, got {bias._shape}")
    check_same_dtype(name, input, weight, bias)
    if input.dtype is dtypes.bool_:
        raise errors.dtype_not_implemented(name, input.dtype)


def _padding(
    name: str, padding: Sizes | str, kernel: Shape, stride: Shape, dilation: Shape
) -> tuple[Shape, Shape]:
    """The padding before and after each dimension."""
    if padding == "same":
        if any(step != 1 for step in stride):
            raise errors.runtime(name, "padding='same' is not possible with a stride")
        totals = [spacing * (size - 1) for size, spacing in zip(kernel, dilation)]
        return tuple([n // 2 for n in totals]), tuple([n - n // 2 for n in totals])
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
        """Convolve (batch, in, *image) with a weight of shape (out, in / groups, *kernel)."""
        return _convolution(ndim, input, weight, bias, stride, padding, dilation, groups)

    convolve.__name__ = convolve.__qualname__ = f"conv{ndim}d"
    return function()(convolve)


conv1d, conv2d, conv3d = _declare(1), _declare(2), _declare(3)


def _transposed_window(
    name: str,
    positions: Shape,
    kernel: Shape,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    dilation: Sizes,
) -> Window:
    """The window of a convolution whose *output* has the size `positions`.

    With a stride, images of several sizes give that output. `output_padding` chooses among them.
    """
    ndim = len(kernel)
    steps, gaps = per_dim(name, "stride", stride, ndim), per_dim(name, "dilation", dilation, ndim)
    margins = per_dim(name, "padding", padding, ndim)
    extras = per_dim(name, "output_padding", output_padding, ndim)
    check_geometry(name, kernel, steps, margins, gaps)
    if not all(0 <= extra < max(step, gap) for extra, step, gap in zip(extras, steps, gaps)):
        problem = f"output_padding {extras} must be 0 or more, and below the stride or the dilation"
        raise errors.runtime(name, problem)
    smallest = map(smallest_image, positions, kernel, steps, margins, gaps)
    image = tuple(least + extra for least, extra in zip(smallest, extras))
    if min(*image, *positions) <= 0:
        problem = f"an input of size {positions} with padding {margins} leaves an output of {image}"
        raise errors.shape(name, problem)
    return Window(image, positions, kernel, steps, margins, gaps)


def _declare_transposed(ndim: int) -> Callable[..., Tensor]:
    name = f"conv_transpose{ndim}d"

    def convolve(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Tensor:
        """The transposed convolution, with a weight of shape (in, out / groups, *kernel)."""
        x = input.unsqueeze(0) if input.ndim == ndim + 1 else input
        _check_operands(name, ndim, x, weight, bias, groups, transposed=True)
        geometry = (stride, padding, output_padding, dilation)
        window = _transposed_window(name, x._shape[2:], weight._shape[2:], *geometry)
        out = _transposed(x, weight, bias, window, groups)
        return out if x is input else as_own(out.squeeze(0))

    convolve.__name__ = convolve.__qualname__ = name
    return function()(convolve)


conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_declare_transposed, (1, 2, 3))
