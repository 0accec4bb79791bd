"""Kernels in OpenCL C 1.2. A bool is a uchar in memory, and an int that is 0 or 1 in a variable."""

import math
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np

from reftorch.base import dtypes
from reftorch.base.dtypes import DType, Number
from reftorch_kernels.dialect import INDEX, Dialect, Expression, Parameter
from reftorch_kernels.symbols import MATH

C_TYPES = {
    dtypes.bool_: "uchar",
    dtypes.uint8: "uchar",
    dtypes.int8: "char",
    dtypes.int16: "short",
    dtypes.int32: "int",
    dtypes.int64: "long",
    dtypes.float32: "float",
    dtypes.float64: "double",
}
# What comparing two vectors gives: integers of the same size, with all bits set for true.
MASK_TYPES = {1: "char", 2: "short", 4: "int", 8: "long"}
SIGNS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "modulo": "%",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "bitwise_left_shift": "<<",
    "bitwise_right_shift": ">>",
}
COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
MAY_OVERFLOW = ("add", "subtract", "multiply", "bitwise_left_shift")

# Some builds of PoCL call convert_*, vload* and fma instead of inlining them, at many times the
# cost. So kernels use clang's own conversion, pointer casts, and a * b + c.
CONVERT = """\
#ifdef __clang__
#define CONVERT(type, x) __builtin_convertvector(x, type)
#else
#define CONVERT(type, x) convert_##type(x)
#endif
"""
VECTOR_ACCESS = """\
typedef {vector} unaligned_{vector} __attribute__((aligned({size})));

__attribute__((noinline))
{vector} gather_{vector}(__global const {scalar} *p, long stride, long count) {{
    {scalar} lanes[{width}] = {{0}};
    for (int i = 0; i < {width} && i < count; i++) lanes[i] = p[i * stride];
    return *(unaligned_{vector} *)lanes;
}}

__attribute__((noinline))
void scatter_{vector}(__global {scalar} *p, long stride, long count, {vector} v) {{
    {scalar} lanes[{width}];
    *(unaligned_{vector} *)lanes = v;
    for (int i = 0; i < {width} && i < count; i++) p[i * stride] = lanes[i];
}}

__attribute__((always_inline))
{vector} load_{vector}(__global const {scalar} *p, long stride, long count) {{
    if (stride == 1 && count >= {width}) return *(__global const unaligned_{vector} *)p;
    return stride == 0 ? ({vector})(*p) : gather_{vector}(p, stride, count);
}}

__attribute__((always_inline))
void store_{vector}(__global {scalar} *p, long stride, long count, {vector} v) {{
    if (stride == 1 && count >= {width}) *(__global unaligned_{vector} *)p = v;
    else scatter_{vector}(p, stride, count, v);
}}
"""


def _vector(scalar: str, width: int) -> str:
    return scalar if width == 1 else f"{scalar}{width}"


def _held(dtype: DType) -> DType:
    return dtypes.int32 if dtype is dtypes.bool_ else dtype


def _type(dtype: DType, width: int) -> str:
    return _vector(C_TYPES[_held(dtype)], width)


class OpenCLC(Dialect):
    def __init__(self, name: str, parameters: Sequence[Parameter], group_size: int) -> None:
        super().__init__(name, parameters, group_size)
        self._helpers: dict[str, None] = {}  # in the order of first use
        self._scratch: dict[str, str] = {}  # each array's address space
        self._written: set[str] = set()

    def source(self) -> str:
        declared = ",\n".join(f"    {self._parameter(parameter)}" for parameter in self.parameters)
        name = re.sub(r"\W", "", self.name, flags=re.ASCII).strip("_")
        size = f"__attribute__((reqd_work_group_size({self.group_size}, 1, 1)))"
        kernel = "\n".join(
            [size, f"__kernel void run_{name}(", f"{declared})", "{", *self.lines, "}"]
        )
        doubles = ["#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"] if "double" in kernel else []
        return "\n".join([*doubles, *self._helpers, kernel, ""])

    def _parameter(self, parameter: Parameter) -> str:
        name, scalar = parameter.name, C_TYPES[parameter.dtype]
        if not parameter.is_array:
            return f"const {scalar} {name}"
        const = "" if name in self._written else "const "
        return f"__global {const}{scalar} *{name}, const long {name}_offset"

    # Statements

    def work_id(self, kind: str) -> str:
        return f"(long)get_{kind}_id(0)"

    def let(self, name: str, value: Expression, dtype: DType = INDEX, width: int = 1) -> str:
        self.line(f"const {_type(dtype, width)} {name} = {value};")
        return name

    def var(self, name: str, value: Expression, dtype: DType = INDEX, width: int = 1) -> str:
        self.line(f"{_type(dtype, width)} {name} = {value};")
        return name

    def scratch(self, name: str, dtype: DType, size: int, shared: bool = False) -> None:
        self._scratch[name] = "__local" if shared else "__private"
        self.dtypes[name] = dtype
        aligned = "" if shared else " __attribute__((aligned(64)))"
        self.line(f"{self._scratch[name]} {C_TYPES[dtype]} {name}[{size}]{aligned};")

    def loop(
        self, name: str, start: Expression, stop: Expression, step: Expression = 1
    ) -> AbstractContextManager[None]:
        # Naming the end keeps a call such as min() out of the loop.
        first = f"long {name} = {start}, {name}_end = {stop}"
        return self.block(f"for ({first}; {name} < {name}_end; {name} += {step})")

    def barrier(self) -> None:
        self.line("barrier(CLK_LOCAL_MEM_FENCE);")

    # Memory

    def load(
        self,
        array: str,
        at: Expression,
        width: int = 1,
        stride: Expression = 1,
        count: Expression | None = None,
    ) -> str:
        dtype = self.dtypes[array]
        if width == 1 or count is None:
            value = self._whole(array, at, width)
        else:
            address = f"&{self._whole(array, at, 1)}"
            value = f"load_{self._access(dtype, width)}({address}, {stride}, {count})"
        return self._convert(value, "int", width) if dtype is dtypes.bool_ else value

    def store(
        self,
        array: str,
        at: Expression,
        value: str,
        width: int = 1,
        stride: Expression = 1,
        count: Expression | None = None,
    ) -> None:
        dtype = self.dtypes[array]
        self._written.add(array)
        value = self._convert(value, "uchar", width) if dtype is dtypes.bool_ else value
        if width == 1 or count is None:
            self.assign(self._whole(array, at, width), value)
        else:
            address = f"&{self._whole(array, at, 1)}"
            self.line(f"store_{self._access(dtype, width)}({address}, {stride}, {count}, {value});")

    def _whole(self, array: str, at: Expression, width: int) -> str:
        """A scalar or a whole vector in memory, to read or to assign to."""
        element = f"{array}[{at}]" if array in self._scratch else f"{array}[{array}_offset + {at}]"
        if width == 1:
            return element
        space, vector = (
            self._scratch.get(array, "__global"),
            self._access(self.dtypes[array], width),
        )
        return f"*({space} unaligned_{vector} *)&{element}"

    def _access(self, dtype: DType, width: int) -> str:
        scalar, vector = C_TYPES[dtype], _vector(C_TYPES[dtype], width)
        helpers = VECTOR_ACCESS.format(
            scalar=scalar, vector=vector, width=width, size=dtype.itemsize
        )
        self._helpers[helpers] = None
        return vector

    # Expressions

    def literal(self, value: Number, dtype: DType, width: int = 1) -> str:
        if not dtype.is_floating_point:
            text = "LONG_MIN" if value == -(2**63) else str(int(value))
            return self.spread(f"({_type(dtype, 1)}){text}", dtype, width)
        with np.errstate(all="ignore"):
            number = np.dtype(dtype.name).type(value)
        if math.isfinite(number):
            text = str(number) + ("f" if dtype is dtypes.float32 else "")
        else:
            text = "NAN" if math.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
        return f"({_type(dtype, width)})({text})"

    def spread(self, scalar: str, dtype: DType, width: int) -> str:
        return scalar if width == 1 else f"({_type(dtype, width)})({scalar})"

    def first_lanes(self, count: str, width: int) -> str:
        numbers = ", ".join(map(str, range(width)))
        return f"((int{width})({numbers}) < (int)({count} < {width} ? {count} : {width})) & 1"

    def swap_lanes(self, vector: str, distance: int, width: int) -> str:
        return f"{vector}.s" + "".join(f"{lane ^ distance:x}" for lane in range(width))

    def cast(self, value: str, source: DType, target: DType, width: int = 1) -> str:
        if target is dtypes.bool_:
            return self.apply("not_equal", [value, self.literal(0, source, width)], source, width)
        return self._convert(value, C_TYPES[target], width)

    def choose(self, condition: str, if_true: Expression, if_false: Expression) -> str:
        return f"({condition} ? {if_true} : {if_false})"

    def apply(self, operation: str, operands: Sequence[str], dtype: DType, width: int = 1) -> str:
        if operation in MATH:
            return f"{'rint' if operation == 'round' else operation}({', '.join(operands)})"
        if operation in SIGNS:
            return self._arithmetic(operation, operands, dtype, width)
        if operation == "negative":
            zero = self.literal(0, dtype, width)
            if dtype.is_floating_point:
                return f"-{operands[0]}"
            return self._arithmetic("subtract", [zero, *operands], dtype, width)
        if operation == "bitwise_invert":
            return f"{operands[0]} ^ 1" if dtype is dtypes.bool_ else f"~{operands[0]}"
        if operation == "where":
            condition, if_true, if_false = operands
            if width > 1:
                condition = self._convert(f"-{condition}", MASK_TYPES[_held(dtype).itemsize], width)
            return f"{condition} ? {if_true} : {if_false}"
        test = self._test(operation, operands)
        return test if width == 1 else f"-{self._convert(test, 'int', width)}"

    def _test(self, operation: str, operands: Sequence[str]) -> str:
        if operation in COMPARISONS:
            return f"{operands[0]} {COMPARISONS[operation]} {operands[1]}"
        return (
            f"{operands[0]} != {operands[0]}" if operation == "isnan" else f"signbit({operands[0]})"
        )

    def _arithmetic(self, operation: str, operands: Sequence[str], dtype: DType, width: int) -> str:
        if operation not in MAY_OVERFLOW or dtype not in (dtypes.int32, dtypes.int64):
            return f" {SIGNS[operation]} ".join(operands)
        # Signed overflow is undefined in C. Unsigned arithmetic wraps around, as PyTorch's does.
        signed = _type(dtype, width)
        unsigned = f" {SIGNS[operation]} ".join(f"as_u{signed}({x})" for x in operands)
        return f"as_{signed}({unsigned})"

    def _convert(self, value: str, scalar: str, width: int) -> str:
        if width == 1:
            return f"({scalar})({value})"
        self._helpers[CONVERT] = None
        return f"CONVERT({scalar}{width}, {value})"
