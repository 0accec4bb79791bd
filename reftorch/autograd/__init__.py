"""Reverse-mode differentiation."""

from reftorch.autograd import attributes, function  # noqa: F401
from reftorch.autograd.function import Function
from reftorch.autograd.gradcheck import GradcheckError, gradcheck, gradgradcheck
from reftorch.autograd.gradients import backward, grad
from reftorch.autograd.variable import Variable
from reftorch.core.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled

__all__ = [
    "Function",
    "GradcheckError",
    "Variable",
    "backward",
    "enable_grad",
    "function",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "inference_mode",
    "no_grad",
    "set_grad_enabled",
]
