"""Writing a kernel without knowing its language.

A template says what to do, by calling these methods. A dialect spells it. Expressions are strings;
templates write out only the arithmetic and comparisons of positions, `&&`, `min` and `max`, which
all our languages spell alike. Whatever is done to an array's elements, integers too, goes through
`apply` and `cast`. A value of `width` lanes is a vector, and of width 1 a scalar.

float16 and bfloat16 exist only in memory. A template sees such an array as one of float32: `load`
widens its elements, and `store` rounds them.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from reftorch.base import dtypes
from reftorch.base.dtypes import DType, Number

INDEX = dtypes.int64  # the usual type of sizes, strides and positions
Expression = str | int


class Parameter(NamedTuple):
    name: str
    dtype: DType
    is_array: bool


def widened(dtype: DType) -> DType:
    """The dtype that a kernel sees an element as."""
    return dtype.computed_in if dtype in dtypes.HALVES else dtype


class Dialect(ABC):
    """The source of one kernel, growing line by line."""

    index = INDEX  # this kernel's type for positions, which is the default of `let` and `var`
    suffix = ""  # for the names that it declares, if it is to share a file with other kernels
    has_halves = False  # whether it loads and stores 16-bit floats, and has uint16 for their bits

    def __init__(self, name: str, parameters: Sequence[Parameter], group_size: int) -> None:
        self.name = name
        self.parameters = [
            p if p.is_array else p._replace(dtype=widened(p.dtype)) for p in parameters
        ]
        self.group_size = group_size
        self.dtypes = {p.name: widened(p.dtype) for p in parameters}
        self.halves = {p.name: p.dtype for p in self.parameters if p.dtype in dtypes.HALVES}
        self.lines: list[str] = []
        self._depth = 1

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def assign(self, name: str, value: Expression) -> None:
        self.line(f"{name} = {value};")

    def when(self, condition: str) -> AbstractContextManager[None]:
        return self.block(f"if ({condition})")

    def otherwise(self) -> AbstractContextManager[None]:
        return self.block("else")

    def repeat_while(self, condition: str) -> AbstractContextManager[None]:
        return self.block(f"while ({condition})")

    def in_memory(self, array: str) -> DType:
        """The dtype of an array's elements before they are loaded."""
        return dtypes.uint16 if array in self.halves else self.dtypes[array]

    def load_position(self, array: str, at: Expression) -> str:
        """An element of an array of indices, to compute addresses with."""
        value, dtype = self.load(array, at), self.dtypes[array]
        return value if dtype is self.index else self.cast(value, dtype, self.index)

    def reader(self, name: str, array: str, start: Expression) -> Callable[[str], str]:
        """Declare a place in an array, and return what loads the element at a distance from it."""
        self.let(name, start)
        return lambda distance: self.load(array, f"{name} + {distance}")

    def as_element(self, position: str, dtype: DType) -> str:
        """A position, to store in an array of indices."""
        return position if dtype is self.index else self.cast(position, self.index, dtype)

    def multiply_add(self, a: str, b: str, c: str, dtype: DType) -> str:
        """`a * b + c` for scalars, which a device may do in one step, with one rounding."""
        return self.apply("add", [f"({self.apply('multiply', [a, b], dtype)})", c], dtype)

    @abstractmethod
    def source(self) -> str:
        """The whole program."""

    @abstractmethod
    def work_id(self, kind: str) -> str:
        """This work-item's number: "global", "local" within its group, or its "group"'s."""

    @abstractmethod
    def let(self, name: str, value: Expression, dtype: DType | None = None, width: int = 1) -> str:
        """Declare a constant, and return its name."""

    @abstractmethod
    def var(self, name: str, value: Expression, dtype: DType | None = None, width: int = 1) -> str:
        """Declare a variable, and return its name."""

    @abstractmethod
    def scratch(self, name: str, dtype: DType, size: int, shared: bool = False) -> None:
        """Declare an array of this work-item's own, or one that its group shares."""

    def shared_vectors(self, name: str, dtype: DType, size: int) -> None:
        """Declare a shared array of vectors of four numbers, which are read and written whole.

        This and the next two methods use scalars, unless a dialect has something better.
        """
        self.scratch(name, dtype, 4 * size, shared=True)

    def load_vector(self, name: str, array: str, at: Expression) -> list[str]:
        """Read one of the `shared_vectors` into `name`, and return each lane as a scalar."""
        lanes = [self.load(array, f"({at}) * 4 + {lane}") for lane in range(4)]
        return [self.let(f"{name}_{n}", lane, self.dtypes[array]) for n, lane in enumerate(lanes)]

    def store_vector(self, array: str, at: Expression, lanes: Sequence[str]) -> None:
        for n, lane in enumerate(lanes):
            self.store(array, f"({at}) * 4 + {n}", lane)

    @abstractmethod
    def loop(
        self, name: str, start: Expression, stop: Expression, step: Expression = 1
    ) -> AbstractContextManager[None]: ...

    @abstractmethod
    def barrier(self) -> None:
        """Wait for the whole group, and see what it wrote to shared arrays."""

    @abstractmethod
    def load(
        self,
        array: str,
        at: Expression,
        width: int = 1,
        stride: Expression = 1,
        count: Expression | None = None,
    ) -> str:
        """Elements `stride` apart. Only the first `count` lanes touch memory."""

    def starts_four(self, array: str, at: Expression) -> str:
        """Whether `load_four` may read there. A GPU's vector loads must be aligned."""
        return f"({array}_offset + {at}) % 4 == 0"

    @abstractmethod
    def load_four(self, name: str, array: str, at: Expression) -> list[str]:
        """Read four neighbouring numbers into `name` in one access, and return each as a scalar."""

    @abstractmethod
    def store(
        self,
        array: str,
        at: Expression,
        value: str,
        width: int = 1,
        stride: Expression = 1,
        count: Expression | None = None,
    ) -> None: ...

    @abstractmethod
    def literal(self, value: Number, dtype: DType, width: int = 1) -> str: ...

    @abstractmethod
    def spread(self, scalar: str, dtype: DType, width: int) -> str:
        """Broadcast `scalar` to every lane of a vector."""

    @abstractmethod
    def first_lanes(self, count: str, width: int) -> str:
        """A bool vector that is true in its first `count` lanes."""

    @abstractmethod
    def swap_lanes(self, vector: str, distance: int, width: int) -> str:
        """The vector whose lane `i` is `vector`'s lane `i ^ distance`."""

    @abstractmethod
    def cast(self, value: str, source: DType, target: DType, width: int = 1) -> str: ...

    @abstractmethod
    def choose(self, condition: str, if_true: Expression, if_false: Expression) -> str:
        """One of two scalars."""

    @abstractmethod
    def apply(self, operation: str, operands: Sequence[str], dtype: DType, width: int = 1) -> str:
        """One of `symbols.PRIMITIVES`, on operands of `dtype`."""
