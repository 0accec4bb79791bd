"""Tools that work on the parameters of a whole model."""

from reftorch.base.names import explain_missing
from reftorch.nn.utils.clip_grad import clip_grad_norm_, clip_grad_value_

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


__getattr__ = explain_missing(__name__)
