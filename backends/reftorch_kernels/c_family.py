"""What OpenCL C, CUDA and HIP spell alike: C's statements, and its expressions on scalars.

A bool is an unsigned char in memory, and an int that is 0 or 1 in a variable. A 16-bit float is
an unsigned short in memory, and a float in a variable.
"""

import math
import re
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import ClassVar

import numpy as np

from reftorch.base import dtypes
from reftorch.base.dtypes import DType, Number
from reftorch_kernels import c_halves
from reftorch_kernels.dialect import INDEX, Dialect, Expression, Parameter, widened
from reftorch_kernels.symbols import MATH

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


def held(dtype: DType) -> DType:
    """The dtype of a variable that holds `dtype`."""
    return dtypes.int32 if dtype is dtypes.bool_ else widened(dtype)


class CFamily(Dialect):
    types: ClassVar[dict[DType, str]]  # as they are in memory
    global_space: ClassVar[str] = ""  # what a pointer to device memory starts with
    infinity: ClassVar[str]
    nan: ClassVar[str]

    def __init__(self, name: str, parameters: Sequence[Parameter], group_size: int) -> None:
        super().__init__(name, parameters, group_size)
        self.entry_point = "run_" + re.sub(r"\W", "", name, flags=re.ASCII).strip("_")
        self._written: set[str] = set()
        self._helpers: dict[str, None] = {}  # definitions that it needs, in the order of first use

    # What each language spells in its own way

    @abstractmethod
    def _wrapping(self, sign: str, operands: Sequence[str], dtype: DType, width: int) -> str:
        """Signed operands, combined as if they were unsigned."""

    def _type(self, dtype: DType, width: int = 1) -> str:
        return self.types[held(dtype)]

    def _convert(self, value: str, scalar: str, width: int) -> str:
        return f"({scalar})({value})"

    def _function(self, name: str, dtype: DType) -> str:
        return name

    def _bit_words(self, width: int) -> dict[str, str]:
        """The words that `c_halves` leaves open. Only a dialect that `has_halves` needs them."""
        raise NotImplementedError

    # The kernel and its statements

    def _kernel(self, prefix: str) -> str:
        declared = ",\n".join(f"    {self._parameter(parameter)}" for parameter in self.parameters)
        name = f"{self.entry_point}_{self.suffix}" if self.suffix else self.entry_point
        return "\n".join([f"{prefix} {name}(", f"{declared})", "{", *self.lines, "}"])

    def _parameter(self, parameter: Parameter) -> str:
        name, scalar = parameter.name, self.types[self.in_memory(parameter.name)]
        if not parameter.is_array:
            return f"const {scalar} {name}"
        const = "" if name in self._written else "const "
        return (
            f"{self.global_space}{const}{scalar} *{name}, const {self._type(INDEX)} {name}_offset"
        )

    def argument_types(self) -> list[type[np.generic] | None]:
        """The NumPy type of each argument of a launch, and None for each buffer."""
        found: list[type[np.generic] | None] = []
        for parameter in self.parameters:
            scalar = np.dtype(self.dtypes[parameter.name].name.replace("bool", "uint8")).type
            found += [None, np.int64] if parameter.is_array else [scalar]
        return found

    def let(self, name: str, value: Expression, dtype: DType | None = None, width: int = 1) -> str:
        self.line(f"const {self._type(dtype or self.index, width)} {name} = {value};")
        return name

    def var(self, name: str, value: Expression, dtype: DType | None = None, width: int = 1) -> str:
        self.line(f"{self._type(dtype or self.index, width)} {name} = {value};")
        return name

    def loop(
        self, name: str, start: Expression, stop: Expression, step: Expression = 1
    ) -> AbstractContextManager[None]:
        # Hoist the bound, so that a call such as min() runs only once.
        first = f"{self._type(self.index)} {name} = {start}, {name}_end = {stop}"
        return self.block(f"for ({first}; {name} < {name}_end; {name} += {step})")

    # Memory

    def load(
        self,
        array: str,
        at: Expression,
        width: int = 1,
        stride: Expression = 1,
        count: Expression | None = None,
    ) -> str:
        return self._unpacked(array, self._read(array, at, width, stride, count), width)

    def store(
        self,
        array: str,
        at: Expression,
        value: str,
        width: int = 1,
        stride: Expression = 1,
        count: Expression | None = None,
    ) -> None:
        self._written.add(array)
        self._write(array, at, self._packed(array, value, width), width, stride, count)

    def _unpacked(self, array: str, stored: str, width: int = 1) -> str:
        """What is in an array's memory, as a variable holds it."""
        if half := self.halves.get(array):
            widen = self._conversion(f"widen_{half.name}", c_halves.WIDEN[half], width)
            return f"{widen}({self._convert(stored, self._bit_words(1)['uint'], width)})"
        return self._convert(stored, "int", width) if self.dtypes[array] is dtypes.bool_ else stored

    def _packed(self, array: str, value: str, width: int) -> str:
        """The reverse of `_unpacked`."""
        if half := self.halves.get(array):
            narrow = self._conversion(f"round_to_{half.name}", c_halves.NARROW[half], width)
            return self._convert(f"{narrow}({value})", self.types[dtypes.uint16], width)
        if self.dtypes[array] is dtypes.bool_:
            return self._convert(value, self.types[dtypes.bool_], width)
        return value

    def _conversion(self, name: str, definition: str, width: int) -> str:
        """Define one of `c_halves`' functions, and return its name."""
        name = name if width == 1 else f"{name}x{width}"
        self._helpers[definition.format(name=name, **self._bit_words(width))] = None
        return name

    def _element(self, array: str, at: Expression) -> str:
        is_parameter = any(parameter.name == array for parameter in self.parameters)
        return f"{array}[{array}_offset + {at}]" if is_parameter else f"{array}[{at}]"

    def _read(
        self, array: str, at: Expression, width: int, stride: Expression, count: Expression | None
    ) -> str:
        return self._element(array, at)

    def _write(
        self,
        array: str,
        at: Expression,
        value: str,
        width: int,
        stride: Expression,
        count: Expression | None,
    ) -> None:
        self.assign(self._element(array, at), value)

    # Expressions

    def literal(self, value: Number, dtype: DType, width: int = 1) -> str:
        if not dtype.is_floating_point:
            # C parses -2**63 as the negation of 2**63, which overflows.
            text = f"({value + 1} - 1)" if value == -(2**63) else str(int(value))
            return self.spread(f"({self._type(dtype)}){text}", dtype, width)
        dtype = widened(dtype)
        with np.errstate(all="ignore"):
            number = np.dtype(dtype.name).type(value)
        if math.isfinite(number):
            text = str(number) + ("f" if dtype is dtypes.float32 else "")
        else:
            text = self.nan if math.isnan(number) else ("-" if number < 0 else "") + self.infinity
        if width == 1 and text[0].isdigit():
            return text
        return f"({self._type(dtype, width)})({text})"

    def spread(self, scalar: str, dtype: DType, width: int) -> str:
        return scalar if width == 1 else f"({self._type(dtype, width)})({scalar})"

    def cast(self, value: str, source: DType, target: DType, width: int = 1) -> str:
        if target is dtypes.bool_:
            return self.apply("not_equal", [value, self.literal(0, source, width)], source, width)
        if widened(source) is widened(target):
            return value
        return self._convert(value, self.types[widened(target)], width)

    def choose(self, condition: str, if_true: Expression, if_false: Expression) -> str:
        return f"({condition} ? {if_true} : {if_false})"

    def apply(self, operation: str, operands: Sequence[str], dtype: DType, width: int = 1) -> str:
        first = operands[0]
        if operation in MATH:
            function = self._function("rint" if operation == "round" else operation, dtype)
            return f"{function}({', '.join(operands)})"
        if operation in MAY_OVERFLOW and dtype in (dtypes.int32, dtypes.int64):
            # Signed overflow is undefined in C. Unsigned arithmetic wraps, as PyTorch's does.
            return self._wrapping(SIGNS[operation], operands, dtype, width)
        if operation in SIGNS:
            return f" {SIGNS[operation]} ".join(operands)
        if operation in COMPARISONS:
            return f" {COMPARISONS[operation]} ".join(operands)
        if operation == "negative":
            if dtype.is_floating_point:
                return f"-{first}"
            return self.apply("subtract", [self.literal(0, dtype, width), first], dtype, width)
        if operation == "bitwise_invert":
            return f"{first} ^ 1" if dtype is dtypes.bool_ else f"~{first}"
        if operation == "where":
            return f"{first} ? {operands[1]} : {operands[2]}"
        return f"{first} != {first}" if operation == "isnan" else f"signbit({first}) != 0"
