"""Tracing: an `xp` that computes nothing, and records the operations that it is given.

Calling a formula on symbols leaves a graph of them behind. The graph holds only `PRIMITIVES`,
casts, constants and reductions. The rest of the standard is written over those here, once for
all dialects.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from reftorch.base import dtypes, errors
from reftorch.base.dtypes import DType, Number
from reftorch.base.promotion import promote_types
from reftorch.compute import special
from reftorch.compute.formula import Array, Namespace
from reftorch_kernels.operators import Operators

# fmt: off
MATH = (
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "ceil", "copysign", "cos", "cosh",
    "exp", "expm1", "fabs", "floor", "fmod", "hypot", "log", "log10", "log1p", "log2", "nextafter",
    "pow", "round", "sin", "sinh", "sqrt", "tan", "tanh", "trunc",
)
ARITHMETIC = (  # `divide` and `modulo` are C's: on integers they round toward zero
    "add", "subtract", "multiply", "divide", "modulo", "negative", "bitwise_and", "bitwise_or",
    "bitwise_xor", "bitwise_invert", "bitwise_left_shift", "bitwise_right_shift",
)
TESTS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isnan", "signbit")
# fmt: on
PRIMITIVES = (*MATH, *ARITHMETIC, *TESTS, "where")


class Symbol(Operators):
    """One step of a formula. `detail` is a constant's value, or the name of a reduction."""

    __slots__ = ("detail", "dtype", "inputs", "operation")

    def __init__(
        self, operation: str, dtype: DType, inputs: tuple["Symbol", ...] = (), detail: Any = None
    ) -> None:
        self.operation = operation
        self.dtype = dtype
        self.inputs = inputs
        self.detail = detail

    def __array_namespace__(self, *, api_version: str | None = None) -> Namespace:
        return SYMBOLS

    def __hash__(self) -> int:
        return id(self)

    def __bool__(self) -> bool:
        raise errors.argument("formula", "it can't branch on an operand; use xp.where or a flag")


def constant(value: Number, dtype: DType, *like: Symbol) -> Symbol:
    return Symbol("constant", dtype, like, dtypes.convert(value, dtype))


def cast(x: Symbol, dtype: DType) -> Symbol:
    return x if x.dtype is dtype else Symbol("cast", dtype, (x,))


def _to_common_dtype(*operands: Symbol | Number) -> tuple[Array, ...]:
    """The operands as symbols of one dtype. A number takes the dtype of the others."""
    dtype = functools.reduce(promote_types, [x.dtype for x in operands if isinstance(x, Symbol)])
    return tuple(cast(x, dtype) if isinstance(x, Symbol) else constant(x, dtype) for x in operands)


def _primitive(operation: str, *operands: Symbol | Number) -> Array:
    inputs = _to_common_dtype(*operands)
    return Symbol(operation, dtypes.bool_ if operation in TESTS else inputs[0].dtype, inputs)


def _reduction(name: str) -> Callable[..., Array]:
    def reduce(self: Namespace, x: Symbol, *, axis: Any, keepdims: bool) -> Array:
        x = cast(x, dtypes.bool_) if name in ("any", "all") else x
        return Symbol("reduce", x.dtype, (x,), name)

    return reduce


class DTypeNames:
    """The part of a namespace that describes dtypes. Ours serve as they are."""

    def __init__(self) -> None:
        for dtype in dtypes.BY_NAME.values():
            if dtype not in dtypes.HALVES:
                setattr(self, dtype.name, dtype)
        self.finfo, self.iinfo, self.isdtype = dtypes.finfo, dtypes.iinfo, dtypes.is_of_kind
        self.inf, self.nan, self.pi, self.e = math.inf, math.nan, math.pi, math.e


class SymbolNamespace(DTypeNames):
    def __getattr__(self, name: str) -> Any:
        name = name.replace("logical_not", "bitwise_invert").replace("logical", "bitwise")
        if name not in PRIMITIVES:
            raise AttributeError(f"formulas have no xp.{name}")
        return functools.partial(_primitive, name)

    sum, prod, max, min = (_reduction(name) for name in ("sum", "prod", "max", "min"))
    any, all = _reduction("any"), _reduction("all")

    def mean(self, x: Array, *, axis: Any, keepdims: bool) -> Array:
        return self.sum(x, axis=axis, keepdims=keepdims) / cast(COUNT, x.dtype)

    def astype(self, x: Array, dtype: DType, copy: bool = True) -> Array:
        return cast(x, dtype)

    def full_like(self, x: Array, fill_value: Number) -> Array:
        return constant(fill_value, x.dtype, x)

    def zeros_like(self, x: Array) -> Array:
        return self.full_like(x, 0)

    def ones_like(self, x: Array) -> Array:
        return self.full_like(x, 1)

    def where(self, condition: Array, x: Array, y: Array) -> Array:
        x, y = _to_common_dtype(x, y)
        return Symbol("where", x.dtype, (condition, x, y))

    def isnan(self, x: Array) -> Array:
        return _primitive("isnan", x) if x.dtype.is_floating_point else x != x

    def isinf(self, x: Array) -> Array:
        return self.abs(x) == math.inf if x.dtype.is_floating_point else x != x

    def isfinite(self, x: Array) -> Array:
        return self.abs(x) < math.inf if x.dtype.is_floating_point else x == x

    def maximum(self, x: Array, y: Array) -> Array:
        x, y = _to_common_dtype(x, y)
        return self.where(self.isnan(x), x, self.where(x > y, x, y))  # a NaN in y fails the >

    def minimum(self, x: Array, y: Array) -> Array:
        x, y = _to_common_dtype(x, y)
        return self.where(self.isnan(x), x, self.where(x < y, x, y))

    def clip(self, x: Array, min: Array = None, max: Array = None) -> Array:
        x = x if min is None else self.maximum(min, x)
        return x if max is None else self.minimum(max, x)

    def abs(self, x: Array) -> Array:
        return _primitive("fabs", x) if x.dtype.is_floating_point else self.where(x < 0, -x, x)

    def sign(self, x: Array) -> Array:
        return self.where(x > 0, 1, self.where(x < 0, -1, x))

    def square(self, x: Array) -> Array:
        return x * x

    def reciprocal(self, x: Array) -> Array:
        return 1 / x

    def tanh(self, x: Array) -> Array:
        # Some drivers stop one step short of 1, which leaves a gradient where there is none.
        saturated = self.abs(x) > math.log(8 / dtypes.finfo(x.dtype).eps) / 2
        return self.where(saturated, self.copysign(1, x), _primitive("tanh", x))

    def log1p(self, x: Array) -> Array:
        # Some drivers give 0 for the smallest subnormal, and infinity times that would be NaN.
        return self.where(self.abs(x) < dtypes.finfo(x.dtype).tiny, x, _primitive("log1p", x))

    def erf(self, x: Array) -> Array:
        return special.erf(self, x)

    def logaddexp(self, x: Array, y: Array) -> Array:
        gap = self.where(x == y, 0, self.abs(x - y))  # two equal infinities would give NaN
        return self.maximum(x, y) + self.log1p(self.exp(-gap))

    def remainder(self, x: Array, y: Array) -> Array:
        return self._divmod(*_to_common_dtype(x, y))[1]

    def floor_divide(self, x: Array, y: Array) -> Array:
        return self._divmod(*_to_common_dtype(x, y))[0]

    def _divmod(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Python's division, which rounds down, from C's, which rounds toward zero."""
        if x.dtype.is_floating_point:
            rest = _primitive("fmod", x, y)
            quotient = self.where(y == 0, x / y, self.round((x - rest) / y))
        else:
            # Dividing by 0, or the lowest integer by -1, would stop the process.
            by_minus_one = (y < 0) & (y == -1)
            safe = self.where((y == 0) | by_minus_one, 1, y)
            rest = _primitive("modulo", x, safe)
            quotient = self.where(by_minus_one, -x, _primitive("divide", x, safe))
        too_high = ((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0))
        return self.where(too_high, quotient - 1, quotient), self.where(too_high, rest + y, rest)

    def pow(self, x: Array, y: Array) -> Array:
        x, y = _to_common_dtype(x, y)
        if x.dtype.is_floating_point:
            return _primitive("pow", x, y)
        power = self.ones_like(x)
        for bit in range(8 * x.dtype.itemsize):  # exponentiation by squaring
            power, x = self.where((y >> bit) & 1 != 0, power * x, power), x * x
        return power


SYMBOLS: Namespace = SymbolNamespace()
COUNT = Symbol("operand", dtypes.int64)  # the number of elements that each reduction combines

# For each reduction, how it combines two values.
COMBINE: dict[str, Callable[[Array, Array], Array]] = {
    "sum": SYMBOLS.add,
    "prod": SYMBOLS.multiply,
    "max": SYMBOLS.maximum,
    "min": SYMBOLS.minimum,
    "any": SYMBOLS.bitwise_or,
    "all": SYMBOLS.bitwise_and,
}


def neutral(reduction: str, dtype: DType) -> Number:
    """The identity element, which a reduction starts from."""
    if reduction not in ("max", "min"):
        return int(reduction in ("prod", "all"))
    if dtype.is_floating_point:
        return -math.inf if reduction == "max" else math.inf
    if dtype is dtypes.bool_:
        return reduction == "min"
    return dtypes.iinfo(dtype).min if reduction == "max" else dtypes.iinfo(dtype).max
