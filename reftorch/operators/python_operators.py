"""Python's operators, as other names for ours."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from reftorch.base import dtypes, errors
from reftorch.base.promotion import promote_types
from reftorch.core.tensor import Tensor, attach
from reftorch.dispatch.declare import checked, operator
from reftorch.dispatch.grad_fn_names import labelled
from reftorch.operators import arithmetic, comparison, elementary, logic
from reftorch.operators.creation import tensor
from reftorch.operators.matmul import matmul

ARITHMETIC: dict[str, Callable[..., Tensor]] = {
    "add": arithmetic.add,
    "sub": arithmetic.sub,
    "mul": arithmetic.mul,
    "truediv": arithmetic.true_divide,
    "floordiv": arithmetic.floor_divide,
    "mod": arithmetic.remainder,
    "pow": arithmetic.pow,
    "and": logic.bitwise_and,
    "or": logic.bitwise_or,
    "xor": logic.bitwise_xor,
    "lshift": logic.bitwise_left_shift,
    "rshift": logic.bitwise_right_shift,
}
COMPARISONS = (
    comparison.eq,
    comparison.ne,
    comparison.lt,
    comparison.le,
    comparison.gt,
    comparison.ge,
)
_OPERANDS = (Tensor, int, float, complex, np.number, np.bool_)


def _binary(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(self: Any, other: Any) -> Tensor:
        if not isinstance(other, _OPERANDS):
            if not isinstance(other, np.ndarray):
                return NotImplemented  # type: ignore[no-any-return]
            other = tensor(other, device=self.device)
        return function(self, other)

    apply.__name__ = function.__name__
    return checked(apply)


def _reflected(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For `2 - x`. Errors and observers get the operands in the order that they were written."""
    in_order = _binary(function)

    def apply(self: Tensor, other: Any) -> Tensor:
        if isinstance(other, np.ndarray):
            other = tensor(other, device=self.device)
        return in_order(other, self) if isinstance(other, _OPERANDS) else NotImplemented

    return apply


def _unary(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(self: Tensor) -> Tensor:
        return function(self)

    apply.__name__ = function.__name__
    return checked(apply)


@operator()
def positive(input: Tensor) -> Tensor:
    """`+input`, which is `input` itself."""
    if input.dtype is dtypes.bool_:
        raise errors.dtype("positive", "a bool tensor has no sign")
    return input


def divide(other: Any, self: Tensor) -> Tensor:
    """`other / self`. As in PyTorch, backward saves the reciprocal, so self may be overwritten."""
    return elementary.reciprocal(self) * other  # type: ignore[no-any-return]


_matmul_of_tensors = _binary(matmul)


def _matmul(self: Tensor, other: Any) -> Tensor:
    if isinstance(other, np.ndarray):  # PyTorch leaves this to NumPy, which promotes
        other = tensor(other, device=self.device)
        dtype = promote_types(self.dtype, other.dtype)
        self, other = self.to(dtype), other.to(dtype)
    return _matmul_of_tensors(self, other)


def _invert(self: Tensor) -> Tensor:
    if self.dtype.is_inexact:
        raise errors.argument("~", f"only integers and bools have bits to invert, not {self.dtype}")
    return logic.bitwise_not(self)


for _name, _function in ARITHMETIC.items():
    _body = labelled(inspect.unwrap(_function))  # `_binary` has its own checks
    attach(f"__{_name}__")(_binary(_body))
    attach(f"__r{_name}__")(_reflected(_body))
    attach(f"__i{_name}__")(_binary(getattr(Tensor, f"{_function.__name__}_")))
for _function in COMPARISONS:
    attach(f"__{_function.__name__}__")(_binary(_function))
attach("__rtruediv__", "__rdiv__")(_reflected(divide))
attach("__matmul__")(_matmul)
attach("__rmatmul__")(_reflected(matmul))
attach("__neg__")(_unary(arithmetic.neg))
attach("__pos__")(_unary(positive))
attach("__abs__")(_unary(elementary.abs))
attach("__invert__")(_invert)
