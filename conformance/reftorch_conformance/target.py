"""The backend under test, and checking a case on it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch.compute import selection
from reftorch.compute.backend import Backend
from reftorch_conformance import blame, scripts, shrinking
from reftorch_conformance.case import Case
from reftorch_conformance.comparing import Departure, Standard, departure
from reftorch_conformance.findings import Finding
from reftorch_conformance.running import Outcome, run


@dataclass(frozen=True)
class Target:
    backend: Backend
    profile: str = "quick"
    seed: int = 0
    kernel_variant: str = ""  # if one was asked for

    @property
    def frugal(self) -> bool:
        """Whether to run fewer cases, because each new kernel has to be compiled."""
        return self.backend.compiles and self.profile == "quick"

    @property
    def dtypes(self) -> list[DType]:
        """Those that the backend declares, the most used first."""
        ordered = dict.fromkeys([dtypes.float32, dtypes.int64, *dtypes.ALL])
        return [dtype for dtype in ordered if self.backend.supports(dtype)]

    @property
    def flushes(self) -> bool:
        """Whether the backend declares that it flushes subnormal float32 numbers to zero."""
        return "subnormal numbers" in self.backend.departures()

    @contextlib.contextmanager
    def device(self) -> Iterator[str]:
        """The name of the device, which for now means this very backend."""
        with selection.substituted(self.backend):
            yield str(self.backend)

    def run(self, case: Case) -> Outcome:
        with self.device() as device:
            return run(case, device)

    def departure(self, case: Case, standard: Standard) -> Departure | None:
        standard = standard._replace(flushes=self.flushes)
        actual = self.run(case)
        if actual.error and actual.error[1] in self._refusals():
            return None
        return departure(case, standard, actual)

    def _refusals(self) -> list[str]:
        """What the backend says when a case leads to a dtype that it doesn't declare."""
        lacking = [dtype for dtype in dtypes.BY_NAME.values() if not self.backend.supports(dtype)]
        return [f"{self.backend}: not implemented for {dtype}" for dtype in lacking]

    def check(self, case: Case, standard: Standard) -> None:
        """Raise a `Finding` if the backend gets `case` wrong."""
        if self.departure(case, standard):
            raise Finding(lambda: self._explain(case, standard), lambda: blame.used_by(case))

    def _explain(self, case: Case, standard: Standard) -> str:
        if (first := self.departure(case, standard)) is None:
            return f"# This went wrong once, and not when it was run again:\n{case.code}\n"

        def fails_alike(smaller: Case) -> bool:
            found = self.departure(smaller, standard)
            return found is not None and bool(found.label) == bool(first.label)

        small = shrinking.shrink(case, fails_alike)
        found = self.departure(small, standard)
        return self.script(small, found) if found else self.script(case, first)

    def script(self, case: Case, found: Departure) -> str:
        setting = "KERNEL_SHAPE" if self.kernel_variant in ("cpu", "gpu") else "MATMUL"
        note = f"  # with REFTORCH_{setting}={self.kernel_variant}" * bool(self.kernel_variant)
        return scripts.script(case, found, str(self.backend), note)
