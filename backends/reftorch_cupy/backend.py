"""CuPy's arrays, with our kernels wherever CuPy would need many launches, or atomic operations."""

from collections.abc import Sequence

import numpy as np

from reftorch.base.dtypes import DType, Number
from reftorch.base.layout import Layout
from reftorch.base.window import Window
from reftorch.compute.backend import NO_FLAGS, Backend, Flags, HostArray
from reftorch.compute.formula import Array, Formula, Namespace
from reftorch_cupy import devices
from reftorch_cupy.driver import CupyDriver
from reftorch_cupy.namespace import CupyNamespace
from reftorch_cupy.views import Views
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.backend import KernelBackend
from reftorch_kernels.manipulation import contiguous

MATMULS = ("blas", "ours")


class CupyBackend(Backend):
    compiles = True
    is_gpu = True

    def __init__(self, driver: CupyDriver, xp: Namespace, matmul: str) -> None:
        self.driver = driver
        self.kernels = KernelBackend("cupy", driver.index, driver, "gpu")
        views = Views(driver.cupy, self.kernels.device)
        self._ours, self._cupys, self._plain_xp = views.ours, views.cupys, xp
        super().__init__("cupy", CupyNamespace(xp, driver, views, matmul == "blas"), driver.index)

    def describe(self) -> str:
        return self.driver.description

    def departures(self) -> dict[str, str]:
        return {"subnormal numbers": "arithmetic takes a float32 below 1.2e-38 for zero"}

    def shapes(self) -> dict[str, Backend]:
        return {matmul: CupyBackend(self.driver, self._plain_xp, matmul) for matmul in MATMULS}

    def device_count(self) -> int:
        return devices.count(self.driver.cupy)

    def memory(self) -> tuple[int, int]:
        in_use = self.driver.in_use
        return in_use, max(in_use, self.driver.peak)

    def reset_peak(self) -> None:
        self.driver.peak = self.driver.in_use

    def synchronize(self) -> None:
        self.driver.synchronize()

    def from_host(self, host: HostArray, dtype: DType) -> Array:
        return self.driver.upload(np.asarray(host, self.held_as(dtype).name, order="C"))

    def to_host(self, array: Array) -> HostArray:
        return np.asarray(self._ours(array))

    def run(
        self,
        formula: Formula,
        operands: Sequence[Array | Number],
        compute: DType,
        result: DType,
        flags: Flags = NO_FLAGS,
        out: Sequence[Array] | None = None,
    ) -> Array:
        values = [x if isinstance(x, (int, float, complex)) else self._ours(x) for x in operands]
        kinds = (compute, result, *[x.dtype for x in values if isinstance(x, DeviceArray)])
        if any(kind.is_complex for kind in kinds):  # our kernels have none, but CuPy's own do
            return self.driver.call(super().run, formula, operands, compute, result, flags)
        offered = None if out is None else [self._ours(x) for x in out]
        outputs = self.kernels.run(formula, values, compute, result, flags, offered)
        taken = {id(view): array for view, array in zip(offered or (), out or ())}
        each = outputs if isinstance(outputs, tuple) else (outputs,)
        arrays = tuple([taken[id(x)] if id(x) in taken else self._cupys(x) for x in each])
        return arrays if isinstance(outputs, tuple) else arrays[0]

    def run_each(
        self,
        formula: Formula,
        calls: Sequence[Sequence[Array | Number]],
        compute: DType,
        result: DType,
        flags: Flags,
        outs: Sequence[Sequence[Array]],
    ) -> list[Array]:
        if compute.is_complex:
            return super().run_each(formula, calls, compute, result, flags, outs)
        # The kernels know an operand that is also an offer by its identity.
        arrays = [x for each in (*calls, *outs) for x in each if not isinstance(x, (int, float))]
        views = {id(x): self._ours(x) for x in arrays}
        operands, offers = (
            [[views.get(id(x), x) for x in row] for row in rows] for rows in (calls, outs)
        )
        self.kernels.run_each(formula, operands, compute, result, flags, offers)
        return [tuple(out) for out in outs]  # since they take every offer of a pointwise formula

    def sum_of_squares(self, arrays: Sequence[Array], dtype: DType) -> Array:
        return self._cupys(self.kernels.sum_of_squares([self._ours(x) for x in arrays], dtype))

    def flatten(self, array: Array) -> Array:
        return self._cupys(self.kernels.flatten(self._ours(array)))

    def read(self, cells: Array, layout: Layout) -> Array:
        return self._cupys(self._ours(cells).view(*layout))

    def write(self, cells: Array, layout: Layout, values: Array) -> Array:
        source = self._ours(values)
        if self.driver.cupy.may_share_memory(cells, values):
            source = contiguous(source, copy=True)
        self.kernels.write(self._ours(cells), layout, source)
        return cells

    def put(self, cells: Array, addresses: Array, values: Array) -> Array:
        self.kernels.put(self._ours(cells), self._ours(addresses), self._ours(values))
        return cells

    def scatter_add(self, values: Array, index: Array, size: int) -> Array:
        return self._cupys(self.kernels.scatter_add(self._ours(values), self._ours(index), size))

    def split_complex(self, array: Array) -> Array:
        return self._cupys(self.kernels.split_complex(self._ours(array)))

    def join_complex(self, parts: Array) -> Array:
        return self._cupys(self.kernels.join_complex(self._ours(parts)))

    def unfold(self, images: Array, window: Window, fill: Number, by_tap: bool = False) -> Array:
        return self._cupys(self.kernels.unfold(self._ours(images), window, fill))

    def fold(self, patches: Array, window: Window) -> Array:
        return self._cupys(self.kernels.fold(self._ours(patches), window))
