"""Python's operators. `a + b` is the commonest call of all, so it has a short way in of its own."""

import inspect
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from reftorch.base import errors
from reftorch.base.promotion import promote_types
from reftorch.core.modes import Call, modes
from reftorch.core.primitive import quickest_call
from reftorch.core.tensor import Tensor, attach
from reftorch.dispatch import failures
from reftorch.dispatch.call import public
from reftorch.dispatch.grad_fn_names import with_grad_fn_name
from reftorch.dispatch.interception import METHOD_FOR_SIGN, PLAIN_TYPES, has_own_hook, intercept
from reftorch.operators import arithmetic, comparison, division, elementary, logic, powers, signs  # noqa: F401  # for their methods
from reftorch.operators.creation import tensor
from reftorch.operators.matmul import matmul

Binary = Callable[[Any, Any], Tensor]

_OPERANDS = (Tensor, int, float, complex, np.number, np.bool_)

# For each reflected method, such as `__rsub__`, the function that takes the operands as written.
IN_WRITTEN_ORDER: dict[Callable[..., Any], Binary] = {}


def _binary(body: Binary, shown: Binary, is_reflected: bool = False) -> Binary:
    """A method that runs `body(self, other)`. Errors speak of the public function `shown`.

    With an operand of a foreign type it returns NotImplemented, so that Python asks that one.
    """
    name, body = shown.__name__, quickest_call(body)

    def method(self: Tensor, other: Any) -> Tensor:
        kind = type(other)
        is_plain = (kind is Tensor or kind is float or kind is int) and type(self) in PLAIN_TYPES
        if not is_plain or modes.waiting:
            if isinstance(other, np.ndarray):
                return method(*_with_array(name, self, other))
            if not isinstance(other, _OPERANDS) and not has_own_hook(other):
                return NotImplemented  # type: ignore[no-any-return]
            if modes.waiting or has_own_hook(self) or has_own_hook(other):
                call = Call(name, method, (self, other), {}, lambda args, _: body(*args))
                return cast(Tensor, intercept(call))
        try:
            out = body(self, other)
        except MemoryError as error:
            raise failures.out_of_host_memory(error) from None
        except Exception as error:
            failures.explain(error, shown, (other, self) if is_reflected else (self, other), {})
            raise
        if not out._requires_grad:
            failures.note_missing_history(name, out, (self, other))
        return out

    method.__name__ = method.__qualname__ = name
    if is_reflected:
        IN_WRITTEN_ORDER[method] = shown
    return method


def _with_array(name: str, self: Tensor, array: Any) -> tuple[Tensor, Tensor]:
    other = tensor(array, device=self.device)
    if name != "matmul":
        return self, other
    dtype = promote_types(self.dtype, other.dtype)  # PyTorch leaves this to NumPy, which promotes
    return self.to(dtype), other.to(dtype)


def _body(name: str) -> Binary:
    """What the method of this name does, once it has been let in."""
    body: Binary = getattr(Tensor, name).__wrapped__
    return with_grad_fn_name(name, body, inspect.signature(body))


def _swapped(body: Binary) -> Binary:
    return lambda self, other: body(other, self)


def _declare(sign: str, name: str, body: Binary | None = None, commutes: bool = False) -> None:
    """`a + b`, `2 + a` and `a += b`, for the sign "add"."""
    body, shown, in_place = body or _body(name), getattr(Tensor, name), getattr(Tensor, f"{name}_")
    attach(f"__{sign}__")(_binary(body, shown))
    attach(f"__r{sign}__")(_binary(body if commutes else _swapped(body), shown, is_reflected=True))
    attach(f"__i{sign}__")(_binary(_body(f"{name}_"), in_place))


_declare("add", "add", arithmetic.plain_add, commutes=True)
_declare("sub", "sub")
_declare("mul", "mul", commutes=True)
_declare("truediv", "true_divide")
_declare("floordiv", "floor_divide")
_declare("mod", "remainder")
_declare("pow", "pow")
_declare("and", "bitwise_and", commutes=True)
_declare("or", "bitwise_or", commutes=True)
_declare("xor", "bitwise_xor", commutes=True)
_declare("lshift", "bitwise_left_shift")
_declare("rshift", "bitwise_right_shift")
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    attach(f"__{_name}__")(_binary(_body(_name), getattr(Tensor, _name)))


@public
def divide(input: Any, other: Tensor) -> Tensor:
    """`2 / x`. As in PyTorch, backward saves the reciprocal, so x may be overwritten."""
    return elementary.reciprocal(other) * input  # type: ignore[no-any-return]


attach("__rtruediv__", "__rdiv__")(_binary(_swapped(divide), divide, is_reflected=True))

_product_of_tensors = _body("matmul")


def _product(a: Any, b: Any) -> Tensor:
    """`a @ b`. A number goes the long way, whose check of the arguments refuses it."""
    are_tensors = isinstance(a, Tensor) and isinstance(b, Tensor)
    return _product_of_tensors(a, b) if are_tensors else matmul(a, b)


_matmul = attach("__matmul__")(_binary(_product, matmul))  # released pickles have this name
attach("__rmatmul__")(_binary(_swapped(_product), matmul, is_reflected=True))


def _unary(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    def method(self: Tensor) -> Tensor:
        return function(self)

    method.__name__ = function.__name__
    return public(method)


def bitwise_not(input: Tensor) -> Tensor:
    if input.dtype.is_inexact:
        raise errors.argument("~", f"only integers and bools have bits, not {input.dtype}")
    return logic.bitwise_not(input)


attach("__neg__")(_unary(arithmetic.neg))
attach("__pos__")(_unary(arithmetic.positive))
attach("__abs__")(_unary(signs.abs))
_invert = attach("__invert__")(_unary(bitwise_not))  # released pickles have this name

for _name in ("add", "sub", "mul", "pow", "matmul", "lt", "le", "gt", "ge", "ne", "neg", "abs"):
    METHOD_FOR_SIGN[getattr(Tensor, f"__{_name}__")] = getattr(Tensor, _name)
METHOD_FOR_SIGN.update(
    {
        Tensor.__radd__: Tensor.add,
        Tensor.__iadd__: Tensor.add_,
        Tensor.__isub__: Tensor.sub_,
        Tensor.__rmul__: Tensor.mul,
        Tensor.__imul__: Tensor.mul_,
        Tensor.__truediv__: Tensor.div,
        Tensor.__itruediv__: Tensor.div_,
        Tensor.__mod__: Tensor.remainder,
    }
)
