"""Python's operators, for anything that has an Array API namespace."""

from collections.abc import Callable
from typing import Any

from reftorch.compute.formula import Namespace

_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "pow",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
_OTHERS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "neg": "negative",
    "abs": "abs",
    "invert": "bitwise_invert",
    "matmul": "matmul",
}


class Operators:
    __slots__ = ()

    def __array_namespace__(self, *, api_version: str | None = None) -> Namespace:
        raise NotImplementedError


def _forward(function: str) -> Callable[..., Any]:
    return lambda self, *other: getattr(self.__array_namespace__(), function)(self, *other)


def _reflected(function: str) -> Callable[..., Any]:
    return lambda self, other: getattr(self.__array_namespace__(), function)(other, self)


for _name, _function in (_ARITHMETIC | _OTHERS).items():
    setattr(Operators, f"__{_name}__", _forward(_function))
for _name, _function in _ARITHMETIC.items():
    setattr(Operators, f"__r{_name}__", _reflected(_function))
