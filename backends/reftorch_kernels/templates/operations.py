"""The associative operations of scans and scatters, and how a template spells them.

Since (a ∘ b) ∘ c = a ∘ (b ∘ c), spans of a long line can be combined side by side.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch.compute.formula import Array
from reftorch_kernels.dialect import Dialect
from reftorch_kernels.symbols import SYMBOLS, Symbol, neutral
from reftorch_kernels.templates.formula import expression
from reftorch_kernels.trace import steps_to

Parts = tuple[Array, ...]
xp = SYMBOLS


class Operation(NamedTuple):
    """A running total may have several parts, of one dtype. Most have only the value itself."""

    reduction: str  # the one with the same identity element
    combine: Callable[..., Parts]  # takes the parts of two totals, the earlier one first
    parts: int = 1
    from_value: Callable[[Array], Parts] = lambda x: (x,)
    to_value: Callable[..., Parts] = lambda x: (x,)


OPERATIONS = {
    "add": Operation("sum", lambda a, b: (a + b,)),
    "multiply": Operation("prod", lambda a, b: (a * b,)),
    "maximum": Operation("max", lambda a, b: (xp.maximum(a, b),)),
    "minimum": Operation("min", lambda a, b: (xp.minimum(a, b),)),
    "logaddexp": Operation("max", lambda a, b: (xp.logaddexp(a, b),)),
}


# A span's product can overflow where no running product does, as in 0, 2, 2, 2, ..., and
# 0 * inf would be NaN. So a long product is held as mantissa * radix^exponent.


def _radix(dtype: DType) -> float:
    """The power of two whose square just overflows. Scaling by it rounds nothing."""
    return 2.0 ** (math.frexp(dtypes.finfo(dtype).max)[1] // 2)


def _rescaled(mantissa: Array, exponent: Array) -> Parts:
    """The same number, with the mantissa one step nearer to the range radix^-½ to radix^½."""
    radix, size = _radix(mantissa.dtype), xp.abs(mantissa)
    is_large, is_small = size > radix**0.5, size < radix**-0.5
    return (
        xp.where(is_large, mantissa * (1 / radix), xp.where(is_small, mantissa * radix, mantissa)),
        xp.where(is_large, exponent + 1, xp.where(is_small, exponent - 1, exponent)),
    )


def _unscaled(mantissa: Array, exponent: Array) -> Parts:
    radix = _radix(mantissa.dtype)
    for step in (1, 2, 3):  # three steps take any mantissa to 0 or to infinity
        smaller = xp.where(exponent <= -step, mantissa * (1 / radix), mantissa)
        mantissa = xp.where(exponent >= step, mantissa * radix, smaller)
    return (mantissa,)


SCALED_PRODUCT = Operation(
    "prod",
    lambda a, a_exponent, b, b_exponent: _rescaled(a * b, a_exponent + b_exponent),
    parts=2,
    from_value=lambda x: _rescaled(*_rescaled(x, xp.zeros_like(x))),
    to_value=_unscaled,
)


class Total:
    """A running total in a kernel's variables. It starts as the identity element."""

    def __init__(self, code: Dialect, operation: Operation, dtype: DType, width: int) -> None:
        self.code, self.operation, self.dtype, self.width = code, operation, dtype, width
        starts = [neutral(operation.reduction, dtype), *[0] * (operation.parts - 1)]
        self.parts = [
            code.var(f"total{n}", code.literal(start, dtype, width), dtype, width)
            for n, start in enumerate(starts)
        ]

    def include(self, value: str, dtype: DType) -> None:
        """Combine it with an element that was loaded from an array of `dtype`."""
        term = self._converted(value, dtype, self.dtype)
        self.include_total(self._call(self.operation.from_value, [term]))

    def include_total(self, parts: Sequence[str]) -> None:
        named = [self._named(part, self.dtype) for part in parts]
        for part, value in zip(self.parts, self._call(self.operation.combine, self.parts + named)):
            self.code.assign(part, value)

    def value(self, dtype: DType) -> str:
        """What to store in an array of `dtype`."""
        (value,) = self._call(self.operation.to_value, self.parts)
        return self._converted(value, self.dtype, dtype)

    def _converted(self, value: str, source: DType, target: DType) -> str:
        value = self._named(value, source)
        if source is target:
            return value
        return self._named(self.code.cast(value, source, target, self.width), target)

    def _call(self, function: Callable[..., Parts], arguments: Sequence[str]) -> list[str]:
        """Write out the steps of `function`, and return the variables that hold its results."""
        names = {Symbol("operand", self.dtype): argument for argument in arguments}
        results = function(*names)
        for step in steps_to(results, names):
            value = expression(self.code, step, names, self.width)
            names[step] = value if step.operation == "constant" else self._named(value, step.dtype)
        return [names[result] for result in results]

    def _named(self, value: str, dtype: DType) -> str:
        if value.isidentifier():
            return value
        return self.code.let(f"value{len(self.code.lines)}", value, dtype, self.width)
