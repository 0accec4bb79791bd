"""Kernels in WGSL, which has only 32-bit numbers.

The small integers are an i32, wrapped into their own range after each operation. A bool is an i32
in memory. An int64 is a pair of words. Positions are 32 bits wide, since no buffer is larger.

Two 16-bit floats share a word of memory, and two work-items may write one each. So a kernel that
writes such an array declares its words atomic, and changes only the bits of its own element.
"""

import math
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np

from reftorch.base import dtypes, errors
from reftorch.base.dtypes import DType, Number
from reftorch_kernels.dialect import Dialect, Expression, Parameter, widened
from reftorch_kernels.symbols import TESTS
from reftorch_webgpu import library

TYPES = {dtypes.bool_: "bool", dtypes.int64: "Long", dtypes.float32: "f32"}  # the rest are i32
FAMILIES = {dtypes.int64: "long", dtypes.float32: "float"}  # the rest are "int"
WRAPPED = {
    dtypes.uint8: "({} & 255)",
    dtypes.int8: "extractBits({}, 0u, 8u)",
    dtypes.uint16: "({} & 65535)",
    dtypes.int16: "extractBits({}, 0u, 16u)",
}
# The primitives that are operators, for the dtypes that have no function in the library.
OPERATORS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "bitwise_and": "{} & {}",
    "bitwise_or": "{} | {}",
    "bitwise_xor": "{} ^ {}",
    "bitwise_invert": "~{}",
    "equal": "{} == {}",
    "not_equal": "{} != {}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "greater": "{} > {}",
    "greater_equal": "{} >= {}",
    "signbit": "{} < 0",
}

# Groups come in a grid, since one dimension can't count them all. Its last row may be too long.
# A driver may compile again with the arguments' values, so the zero depends on the work-item too.
KERNEL = """\
var<private> unknown_zero: u32;

struct Arguments {{
    zero: u32,
    groups: i32,
{fields}
}}
@group(0) @binding(0) var<uniform> arguments: Arguments;
{arrays}
@compute @workgroup_size({group_size})
fn main(
    @builtin(workgroup_id) place: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) within: u32,
) {{
    let group_id = i32(place.y * grid.x + place.x);
    if (group_id >= arguments.groups) {{ return; }}
    unknown_zero = arguments.zero & within;
    let local_id = i32(within);
    let global_id = group_id * {group_size} + local_id;
{body}
}}
"""


def _type(dtype: DType) -> str:
    return TYPES.get(widened(dtype), "i32")


def _stored_type(dtype: DType) -> str:
    return "i32" if dtype is dtypes.bool_ else _type(dtype)


def _vector_type(dtype: DType) -> str:
    return "array<Long, 4>" if dtype is dtypes.int64 else f"vec4<{_type(dtype)}>"


def _unpacked(stored: str, dtype: DType) -> str:
    return f"bool({stored})" if dtype is dtypes.bool_ else stored


def _wrapped(value: str, dtype: DType) -> str:
    return WRAPPED.get(dtype, "{}").format(value)


class WGSL(Dialect):
    index = dtypes.int32
    has_halves = True

    def __init__(self, name: str, parameters: Sequence[Parameter], group_size: int) -> None:
        super().__init__(name, parameters, group_size)
        self._names = set(self.dtypes)
        self._scratch: set[str] = set()
        self._fields: list[str] = []
        self._arrays: dict[str, str] = {}  # each one's declaration
        self._in_fours: set[str] = set()
        self._atomic: set[str] = set()
        for parameter in self.parameters:
            self._receive(*parameter)

    def _receive(self, name: str, dtype: DType, is_array: bool) -> None:
        if is_array:
            # Read-only bindings would stop an output from sharing an operand's buffer.
            binding = f"@group(0) @binding({len(self._arrays) + 1}) var<storage, read_write>"
            element = "u32" if self._in_pairs(name) else _stored_type(dtype)
            self._arrays[name] = f"{binding} {name}: array<{element}>;"
            self._receive(f"{name}_offset", self.index, False)
        elif dtype is dtypes.int64:  # in two fields, which need no padding
            self._fields += [f"{name}_low: u32", f"{name}_high: u32"]
            self.let(name, f"Long(arguments.{name}_low, arguments.{name}_high)", dtype)
        else:
            self._fields.append(f"{name}_value: {_stored_type(dtype)}")
            self.let(name, _unpacked(f"arguments.{name}_value", dtype), dtype)

    def source(self) -> str:
        kernel = KERNEL.format(
            fields="\n".join(f"    {field}," for field in self._fields),
            arrays=self._renamed([*self._arrays.values()]),
            group_size=self.group_size,
            body=self._renamed([self._with_atomic_loads(line) for line in self.lines]),
        )
        if self.suffix:
            arrays = [f"{name}_" for name in self._arrays]
            declared = "|".join(["Arguments", "arguments", "main", *arrays])
            kernel = re.sub(rf"\b({declared})\b", lambda name: name[0] + self.suffix, kernel)
        return "\n\n".join([*library.needed_by(kernel), kernel])

    def _with_atomic_loads(self, line: str) -> str:
        """Only now is it known which of the arrays that were read are also written."""
        for array in self._atomic:
            line = line.replace(f"*(&{array}[", f"atomicLoad(&{array}[")
        return line

    def _renamed(self, lines: Sequence[str]) -> str:
        """WGSL reserves many plain words, such as `target`. None of them ends in an underscore."""
        return re.sub(
            r"(?<![.@])\b\w+\b(?!\()",
            lambda word: f"{word[0]}_" if word[0] in self._names else word[0],
            "\n".join(lines),
        )

    # Statements

    def work_id(self, kind: str) -> str:
        return f"{kind}_id"

    def let(self, name: str, value: Expression, dtype: DType | None = None, width: int = 1) -> str:
        self._names.add(name)
        self.line(f"let {name}: {_type(dtype or self.index)} = {value};")
        return name

    def var(self, name: str, value: Expression, dtype: DType | None = None, width: int = 1) -> str:
        self._names.add(name)
        self.line(f"var {name}: {_type(dtype or self.index)} = {value};")
        return name

    def scratch(self, name: str, dtype: DType, size: int, shared: bool = False) -> None:
        self._names.add(name)
        self._scratch.add(name)
        self.dtypes[name] = dtype
        space = "workgroup" if shared else "private"
        self._arrays[name] = f"var<{space}> {name}: array<{_stored_type(dtype)}, {size}>;"

    def shared_vectors(self, name: str, dtype: DType, size: int) -> None:
        self._names.add(name)
        self.dtypes[name] = dtype
        self._arrays[name] = f"var<workgroup> {name}: array<{_vector_type(dtype)}, {size}>;"

    def load_vector(self, name: str, array: str, at: Expression) -> list[str]:
        self._names.add(name)
        self.line(f"let {name} = {array}[{at}];")
        return [f"{name}[{lane}]" for lane in range(4)]

    def store_vector(self, array: str, at: Expression, lanes: Sequence[str]) -> None:
        self.assign(f"{array}[{at}]", f"{_vector_type(self.dtypes[array])}({', '.join(lanes)})")

    def loop(
        self, name: str, start: Expression, stop: Expression, step: Expression = 1
    ) -> AbstractContextManager[None]:
        self._names.add(name)
        return self.block(f"for (var {name}: i32 = {start}; {name} < {stop}; {name} += {step})")

    def barrier(self) -> None:
        self.line("workgroupBarrier();")

    # Memory

    def load(
        self,
        array: str,
        at: Expression,
        width: int = 1,
        stride: Expression = 1,
        count: Expression | None = None,
    ) -> str:
        if self._in_pairs(array):
            position = f"{array}_offset + {at}"
            return self._from_bits(array, f"half_of(*(&{array}[({position}) / 2]), {position})")
        return _unpacked(self._element(array, at), self.dtypes[array])

    def store(
        self,
        array: str,
        at: Expression,
        value: str,
        width: int = 1,
        stride: Expression = 1,
        count: Expression | None = None,
    ) -> None:
        if self._in_pairs(array):
            self._store_half_word(array, at, value)
        else:
            is_bool = self.dtypes[array] is dtypes.bool_
            self.assign(self._element(array, at), f"i32({value})" if is_bool else value)

    def _in_pairs(self, array: str) -> bool:
        return self.in_memory(array) is dtypes.uint16 and array not in self._scratch

    def _from_bits(self, array: str, bits: str) -> str:
        half = self.halves.get(array)
        return f"widen_{half.name}({bits})" if half else f"i32({bits})"

    def _store_half_word(self, array: str, at: Expression, value: str) -> None:
        self._atomic.add(array)
        self._arrays[array] = self._arrays[array].replace("array<u32>", "array<atomic<u32>>")
        half = self.halves.get(array)
        bits = f"round_to_{half.name}({value})" if half else f"u32({value})"
        with self.block(""):
            position = self.let("stored_at", f"{array}_offset + {at}")
            word, shift = f"&{array}[{position} / 2]", f"half_shift({position})"
            self.line(f"let stored_bits = {bits} << {shift};")
            self.line(f"atomicAnd({word}, ~(0xffffu << {shift}));")
            self.line(f"atomicOr({word}, stored_bits);")

    def load_four(self, name: str, array: str, at: Expression) -> list[str]:
        """WGSL casts no pointers, so the array is declared as one of vectors.

        That changes how its elements are spelt, so this must be the kernel's first access to it.
        """
        dtype = self.dtypes[array]
        if dtype is dtypes.int64:  # which is a vector itself
            return [self.load(array, f"{at} + {lane}") for lane in range(4)]
        self._names.add(name)
        if self._in_pairs(array):
            low, high = (f"*(&{array}[({array}_offset + {at}) / 2 + {i}])" for i in range(2))
            self.line(f"let {name} = vec2({low}, {high});")
            return [self._from_bits(array, f"half_of({name}[{i // 2}], {i})") for i in range(4)]
        self._in_fours.add(array)
        scalar = _stored_type(dtype)
        vectors = f"array<vec4<{scalar}>>"
        self._arrays[array] = self._arrays[array].replace(f"array<{scalar}>", vectors)
        self.line(f"let {name} = {array}[({array}_offset + {at}) / 4];")
        return [f"{name}[{lane}]" for lane in range(4)]

    def _element(self, array: str, at: Expression) -> str:
        if array in self._in_fours:
            return f"{array}[({array}_offset + {at}) / 4][({array}_offset + {at}) & 3]"
        return f"{array}[{at}]" if array in self._scratch else f"{array}[{array}_offset + {at}]"

    # Expressions

    def literal(self, value: Number, dtype: DType, width: int = 1) -> str:
        if dtype is dtypes.bool_:
            return "true" if value else "false"
        if dtype is dtypes.int64:
            high, low = divmod(int(value) % 2**64, 2**32)
            return f"Long({low}u, {high}u)"
        if not dtype.is_floating_point:
            return f"i32({int(value)})"
        with np.errstate(all="ignore"):
            number = np.float32(value)
        if math.isfinite(number) and abs(number) >= np.finfo(np.float32).tiny:
            return f"hidden({float(number)!r})"
        return f"from_bits({int(number.view(np.uint32)):#x}u)"

    def spread(self, scalar: str, dtype: DType, width: int) -> str:
        return scalar

    def first_lanes(self, count: str, width: int) -> str:
        raise errors.unsupported("webgpu", "its kernels have no vectors")

    def swap_lanes(self, vector: str, distance: int, width: int) -> str:
        raise errors.unsupported("webgpu", "its kernels have no vectors")

    def cast(self, value: str, source: DType, target: DType, width: int = 1) -> str:
        source, target = widened(source), widened(target)
        if source is target:
            return value
        if target is dtypes.bool_:
            return self.apply("not_equal", [value, self.literal(0, source)], source)
        if source is dtypes.float32:
            return self.cast(f"long_from_float({value})", dtypes.int64, target)
        if source is dtypes.int64 and target is dtypes.float32:
            return f"float_from_long({value})"
        word = f"i32({value}.x)" if source is dtypes.int64 else f"i32({value})"
        if target is dtypes.float32:
            return f"hidden(f32({word}))"  # or a mask times NaN could become a choice, and give 0
        return f"long_from_int({word})" if target is dtypes.int64 else _wrapped(word, target)

    def choose(self, condition: str, if_true: Expression, if_false: Expression) -> str:
        return f"select({if_false}, {if_true}, {condition})"

    def multiply_add(self, a: str, b: str, c: str, dtype: DType) -> str:
        if dtype is dtypes.float32:
            return f"({a} * {b} + {c})"
        return super().multiply_add(a, b, c, dtype)

    def apply(self, operation: str, operands: Sequence[str], dtype: DType, width: int = 1) -> str:
        if operation == "where":
            return self.choose(*operands)
        if dtype is dtypes.bool_:
            if operation == "bitwise_invert":
                return f"(!{operands[0]})"
            return f"bool({self.apply(operation, [f'i32({x})' for x in operands], dtypes.int32)})"
        function = f"{FAMILIES.get(dtype, 'int')}_{operation}"
        if function in library.definitions():
            value = f"{function}({', '.join(operands)})"
        else:
            value = f"({OPERATORS[operation].format(*operands)})"
        return value if operation in TESTS else _wrapped(value, dtype)
