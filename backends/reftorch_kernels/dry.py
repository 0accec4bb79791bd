"""A backend with no device, which records the kernels that it is asked to launch.

`reftorch.explain.kernel` uses it. Nothing is computed, so results read back as zeros.
"""

import inspect
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from reftorch.base import errors
from reftorch.compute.backend import HostArray
from reftorch.compute.formula import Array, Formula
from reftorch_kernels.backend import KernelBackend
from reftorch_kernels.dialect import Dialect
from reftorch_kernels.driver import Buffer, Compiled, Driver

INDEX = 999  # a device index that no real device has
MOST_LAUNCHES = 100_000  # a loop that waits for a result would never end


class Launch(NamedTuple):
    groups: int
    arguments: Sequence[Any]
    formula: Formula | None


class DryDriver(Driver):
    """It has the limits of an ordinary GPU, or of a CPU with AVX."""

    description = "no device"
    is_gpu = False
    vector_width = 8
    largest_group = 256

    def __init__(self, real: type[Driver]) -> None:
        self.dialect, self.lacks, self.stored_as = real.dialect, real.lacks, real.stored_as  # type: ignore[method-assign]
        self.has_halves = real.has_halves
        self.first_launches: dict[Dialect, Launch] = {}
        self.formula: Formula | None = None  # the one that is running
        self._launches = 0

    def allocate(self, size: int) -> Buffer:
        return object()

    def upload(self, host: HostArray) -> Buffer:
        return host.tobytes()

    def download(self, buffer: Buffer, offset: int, host: HostArray) -> None:
        if isinstance(buffer, bytes):
            host[...] = np.frombuffer(buffer, host.dtype, host.size, offset).reshape(host.shape)
        else:
            host[...] = 0

    def compile(self, code: Dialect) -> Compiled:
        return code

    def launch(self, kernel: Compiled, groups: int, size: int, arguments: Sequence[Any]) -> None:
        self._launches += 1
        if self._launches > MOST_LAUNCHES:
            problem = f"the call launches more than {MOST_LAUNCHES:,} kernels"
            raise errors.value("kernel", problem, "nothing is computed, so all results read as 0")
        self.first_launches.setdefault(kernel, Launch(groups, arguments, self.formula))

    def synchronize(self) -> None:
        pass


class DryBackend(KernelBackend):
    def __init__(self, name: str, real: type[Driver], kernel_variant: str) -> None:
        self.driver = DryDriver(real)
        super().__init__(name, INDEX, self.driver, kernel_variant)

    def run(self, formula: Formula, *args: Any, **kwargs: Any) -> Array:
        self.driver.formula = formula
        try:
            return super().run(formula, *args, **kwargs)
        finally:
            self.driver.formula = None

    def forget(self) -> None:
        self.driver.first_launches.clear()

    def listing(self) -> str:
        """The kernels launched so far as one program, in which each helper stands once."""
        launches: dict[str, tuple[Dialect, Launch]] = {}
        for code, launch in self.driver.first_launches.items():
            launches.setdefault(code.source(), (code, launch))
        paragraphs: list[str] = []
        for number, (code, launch) in enumerate(launches.values(), 1):
            code.suffix = str(number) if len(launches) > 1 else ""
            title = f"Kernel {number} of {len(launches)}" if code.suffix else "The kernel"
            *helpers, kernel = code.source().strip().split("\n\n")
            paragraphs += [*helpers, _comment([f"{title}.", *_about(code, launch)]), kernel]
        return "".join(f"{paragraph}\n\n" for paragraph in dict.fromkeys(paragraphs))[:-1]


def _about(code: Dialect, launch: Launch) -> list[str]:
    lines = []
    if launch.formula is not None and launch.formula.name == code.name:
        lines += ["It is generated from this formula:", "", *_source_of(launch.formula), ""]
    values, numbers = iter(launch.arguments), []
    for parameter in code.parameters:
        value = next(values)
        if parameter.is_array:
            next(values)  # its offset
        else:
            numbers.append(f"{parameter.name}={value}")
    start = f"This call starts it on {launch.groups} x {code.group_size} work-items, with"
    return [*lines, *textwrap.wrap(f"{start} {', '.join(numbers)}.", 90)]


def _source_of(formula: Formula) -> list[str]:
    try:
        lines = textwrap.dedent(inspect.getsource(formula.function)).splitlines()
    except (OSError, TypeError):
        lines = [formula.name]
    start = next((i for i, line in enumerate(lines) if line.startswith("def ")), 0)
    return [f"    {line}" for line in lines[start:]]


def _comment(lines: Sequence[str]) -> str:
    return "\n".join(f"// {line}".rstrip() for line in "\n".join(lines).splitlines())
