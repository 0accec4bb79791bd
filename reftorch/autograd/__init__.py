"""Reverse-mode differentiation."""

from reftorch.autograd import attributes  # noqa: F401
from reftorch.autograd.gradients import backward, grad
from reftorch.core.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled

__all__ = ["backward", "enable_grad", "grad", "inference_mode", "no_grad", "set_grad_enabled"]
