"""The primitive of `nn.functional.embedding`."""

from reftorch.base.shapes import Shape
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.operators.gather import scatter_add, take


def _table_rule(
    grad: Tensor, indices: Tensor, table_shape: Shape, padding: int | None, by_frequency: bool
) -> Tensor:
    if padding is not None:
        grad = grad.masked_fill((indices == padding).unsqueeze(-1), 0)
    sums = scatter_add(grad, [indices], 0, table_shape)
    if not by_frequency:
        return sums
    uses = scatter_add(grad.new_ones((*indices._shape, 1)), [indices], 0, (table_shape[0], 1))
    return sums / uses.clamp_min(1)


@primitive("embedding", new_gradients=True, table=_table_rule)
def look_up(table: Tensor, indices: Tensor, padding: int | None, by_frequency: bool) -> Tensor:
    """`table[indices]`. The row `padding` gets no gradient."""
    return take(table, [indices], 0, None)
