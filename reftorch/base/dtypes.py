"""The element types of tensors."""

import enum
import math
from typing import Any

from reftorch.base import errors

Number = bool | int | float


class Kind(enum.IntEnum):
    """The categories of dtypes, in the order of promotion: each can represent the ones before."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


class DType:
    """An element type. There is one object for each, so `is` compares them."""

    def __init__(
        self,
        name: str,
        kind: Kind,
        itemsize: int,
        computed_in: "DType | None" = None,
        stored_as: "DType | None" = None,
    ) -> None:
        self.name = name
        self.kind = kind
        self.itemsize = itemsize
        # Some dtypes only store values, and borrow the arithmetic of another.
        self.computed_in: DType = computed_in or self
        # No backend knows a shell dtype. Its bit patterns are stored as integers of the same size.
        self.stored_as: DType = stored_as or self
        self.is_shell = stored_as is not None
        self.is_floating_point = kind is Kind.FLOAT
        self.is_complex = kind is Kind.COMPLEX
        self.is_inexact = kind >= Kind.FLOAT  # only these can have gradients
        self.is_signed = not name.startswith(("bool", "uint"))

    def to_real(self) -> "DType":
        """The dtype of a complex number's two parts. Any other dtype is its own."""
        if not self.is_complex:
            return self
        return float32 if self is complex64 else float64

    def to_complex(self) -> "DType":
        """The narrowest complex dtype that holds this one's values."""
        if not self.is_inexact or self.is_shell:
            raise errors.dtype("to_complex", f"there is no complex dtype with parts of {self}")
        return complex128 if self.to_real() is float64 else complex64

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return named, (self.name,)


uint8 = DType("uint8", Kind.INTEGER, 1)
int8 = DType("int8", Kind.INTEGER, 1)
int16 = DType("int16", Kind.INTEGER, 2)
int32 = DType("int32", Kind.INTEGER, 4)
int64 = DType("int64", Kind.INTEGER, 8)
float32 = DType("float32", Kind.FLOAT, 4)
float64 = DType("float64", Kind.FLOAT, 8)
float16 = DType("float16", Kind.FLOAT, 2, computed_in=float32)
bfloat16 = DType("bfloat16", Kind.FLOAT, 2, computed_in=float32)
complex64 = DType("complex64", Kind.COMPLEX, 8)
complex128 = DType("complex128", Kind.COMPLEX, 16)
bool_ = DType("bool", Kind.BOOL, 1, computed_in=uint8)
uint16 = DType("uint16", Kind.INTEGER, 2, stored_as=int16)
uint32 = DType("uint32", Kind.INTEGER, 4, stored_as=int32)
uint64 = DType("uint64", Kind.INTEGER, 8, stored_as=int64)
float8_e4m3fn = DType("float8_e4m3fn", Kind.FLOAT, 1, stored_as=uint8)
float8_e5m2 = DType("float8_e5m2", Kind.FLOAT, 1, stored_as=uint8)

HALVES = (float16, bfloat16)
FLOATS = (*HALVES, float32, float64)
INTEGERS = (uint8, int8, int16, int32, int64)
NUMERIC = (*INTEGERS, *FLOATS)
ALL = (bool_, *NUMERIC)  # all but the complex ones, which an operator must opt in to
COMPLEX = (complex64, complex128)
BY_NAME = {dtype.name: dtype for dtype in (*ALL, *COMPLEX)}  # those that backends know

# The shell dtypes are in none of the groups above. `operators/shell_dtypes.py` says what they do.
WIDE_UNSIGNED = (uint16, uint32, uint64)
FLOAT8 = (float8_e4m3fn, float8_e5m2)
SHELL = (*WIDE_UNSIGNED, *FLOAT8)
WITH_SHELL_BY_NAME = BY_NAME | {dtype.name: dtype for dtype in SHELL}

_default_float = float32


def named(name: str) -> DType:
    return WITH_SHELL_BY_NAME[name]


def is_of_kind(dtype: DType, kind: str) -> bool:
    """The Array API standard's `isdtype`, for these dtypes."""
    members = {
        "bool": (bool_,),
        "unsigned integer": (uint8,),
        "signed integer": INTEGERS[1:],
        "integral": INTEGERS,
        "real floating": FLOATS,
        "complex floating": COMPLEX,
        "numeric": (*NUMERIC, *COMPLEX),
    }
    return dtype in members[kind]


def get_default_dtype() -> DType:
    """The dtype that Python floats become."""
    return _default_float


def set_default_dtype(d: DType) -> None:
    """Choose the dtype that Python floats become."""
    global _default_float
    if d not in FLOATS:
        raise errors.argument("set_default_dtype", f"expected a floating-point dtype, got {d!r}")
    _default_float = d


def dtype_of_number(number: complex) -> DType:
    if isinstance(number, float):
        return _default_float
    if isinstance(number, int):
        return bool_ if isinstance(number, bool) else int64
    return _default_float.to_complex()


class iinfo:
    """The range of an integer dtype."""

    def __init__(self, type: DType) -> None:
        if type not in INTEGERS and type not in WIDE_UNSIGNED:
            raise errors.argument("iinfo", f"expected an integer dtype, got {type!r}; try finfo")
        self.dtype = type.name
        self.bits = 8 * type.itemsize
        self.min = -(1 << self.bits - 1) if type.is_signed else 0
        self.max = self.min + (1 << self.bits) - 1

    def __repr__(self) -> str:
        return _described(self, "min max")


# For each float: the bits after the binary point, and the largest exponent.
_FLOAT_FORMATS = {float16: (10, 15), bfloat16: (7, 127), float32: (23, 127), float64: (52, 1023)}
_FLOAT_FORMATS |= {float8_e4m3fn: (3, 7), float8_e5m2: (2, 15)}


class finfo:
    """The range and precision of a floating-point dtype."""

    def __init__(self, type: DType | None = None) -> None:
        type = type.to_real() if isinstance(type, DType) else type or _default_float
        if type not in FLOATS and type not in FLOAT8:
            raise errors.argument("finfo", f"expected a float dtype, got {type!r}; try iinfo")
        fraction_bits, largest_exponent = _FLOAT_FORMATS[type]
        self.dtype = type.name
        self.bits = 8 * type.itemsize
        self.eps = math.ldexp(1, -fraction_bits)
        self.max = math.ldexp(2 - self.eps, largest_exponent)
        if type is float8_e4m3fn:  # with no infinity, it has one more exponent, less a code for NaN
            self.max = math.ldexp(2 - 2 * self.eps, largest_exponent + 1)
        self.min = -self.max
        self.tiny = self.smallest_normal = math.ldexp(1, 1 - largest_exponent)
        self.resolution = 10.0 ** math.ceil(math.log10(self.eps))

    def __repr__(self) -> str:
        return _described(self, "resolution min max eps smallest_normal tiny")


def _described(info: iinfo | finfo, fields: str) -> str:
    numbers = ", ".join(f"{field}={getattr(info, field):g}" for field in fields.split())
    return f"{type(info).__name__}({numbers}, dtype={info.dtype})"


_INTEGER_RANGES = {dtype: iinfo(dtype) for dtype in (*INTEGERS, *WIDE_UNSIGNED)}
LARGEST = {dtype: finfo(dtype).max for dtype in (*FLOATS, *FLOAT8, *COMPLEX)}


def convert(number: complex, dtype: DType) -> Any:
    """`number` as a Python value of `dtype`'s kind. Integers wrap around, as they do in C."""
    if dtype.is_complex:
        return complex(number)
    if type(number) is complex:
        check_fits("a number", number, dtype)
    if dtype.is_floating_point:
        return float(number.real)
    if dtype is bool_:
        return bool(number)
    limits = _INTEGER_RANGES[dtype]
    return (int(number.real) - limits.min) % (1 << limits.bits) + limits.min


def check_fits(operator: str, number: complex, dtype: DType) -> None:
    """Refuse to store a number that `dtype` has no room for."""
    if dtype.is_complex:
        fits = _fits(number.real, dtype) and _fits(number.imag, dtype)
    else:
        fits = dtype is bool_ or (not number.imag and _fits(number.real, dtype))
    if not fits:
        raise errors.runtime(operator, f"{number} cannot be converted to {dtype} without overflow")


def _fits(number: Number, dtype: DType) -> bool:
    if dtype is float8_e4m3fn and math.isinf(number):
        return False
    if dtype.is_inexact:
        return not math.isfinite(number) or abs(number) <= LARGEST[dtype]
    limits = _INTEGER_RANGES[dtype]
    # PyTorch lets a negative integer wrap around into an unsigned dtype.
    wraps = not dtype.is_signed and isinstance(number, int)
    return (-limits.max if wraps else limits.min) <= number <= limits.max
