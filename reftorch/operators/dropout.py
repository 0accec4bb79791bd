"""The primitive of dropout. `nn.functional` draws the mask."""

from reftorch.compute.formula import Array, Namespace
from reftorch.dispatch.pointwise import pointwise


@pointwise(
    keep=["kept"],
    grad=lambda xp, grad, kept, scale: grad * (xp.astype(kept, grad.dtype) * scale),
)
def _dropout(xp: Namespace, x: Array, kept: Array, scale: Array) -> Array:
    """`x * kept * scale`, for the bool mask `kept`."""
    return x * (xp.astype(kept, x.dtype) * scale)
