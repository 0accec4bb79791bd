"""A linear layer's primitives. Any batch is one tall matrix, so it costs one product."""

from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.operators.matmul import matrix_product, narrowed, rows_of, widened, with_bias


def _input_rule(grad: Tensor, weight: Tensor) -> Tensor:
    return matrix_product(grad, weight) if len(grad._shape) > 1 else grad @ weight


@primitive(
    "addmm",
    new_gradients=True,
    bias=lambda grad: grad,  # first, as in PyTorch's `next_functions`
    x=_input_rule,
    weight=lambda grad, x: _weight_grad(grad, x),  # type: ignore[has-type]
)
def affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`x @ weight.T + bias`."""
    backend, xp = x._backend, x._backend.xp
    per_column = widened(bias) if bias is not None and len(bias._shape) == 1 else None
    array = backend.matmul(rows_of(x), xp.permute_dims(weight._array, (1, 0)), x._dtype, per_column)
    if len(x._shape) != 2:
        array = xp.reshape(array, (*x._shape[:-1], weight._shape[0]))
    if bias is not None and per_column is None:
        array = with_bias(array, widened(bias), x)
    return narrowed(array, x)


@primitive(
    "linear_weight_grad",
    g=lambda grad, x: affine(x, grad, None),
    x=lambda grad, g: _input_rule(g, grad),
)
def _weight_grad(g: Tensor, x: Tensor) -> Tensor:
    """`g.T @ x`, which sums over the batch and comes out in the weight's own order."""
    columns = x._backend.xp.permute_dims(rows_of(g), (1, 0))
    return narrowed(x._backend.matmul(columns, rows_of(x), x._dtype), x)
