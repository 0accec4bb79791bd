"""The `Driver` on CuPy. A buffer is a CuPy array, of which only the address is used."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from reftorch.base import errors
from reftorch.compute.backend import HostArray, quietly
from reftorch_cupy import devices
from reftorch_cupy.dialect import CudaC
from reftorch_kernels.dialect import Dialect
from reftorch_kernels.driver import Buffer, Driver

MOST_HIP_THREADS = 2**32 - 1  # in one launch


class Compiled(NamedTuple):
    function: Any
    argument_types: list[type[np.generic] | None]


class CupyDriver(Driver):
    dialect = CudaC
    is_gpu = True
    kernel_variants = ("gpu",)
    vector_width = 1
    largest_group = 1024
    shared_bytes = 48 * 2**10  # the most that a CUDA kernel may declare
    most_arrays = 64

    def __init__(self, cupy: Any, index: int) -> None:
        self.cupy = cupy
        self.index = index
        self.description = devices.describe(cupy, index)
        self.peak = 0  # of `in_use`
        self._device = cupy.cuda.Device(index)
        self._pool = cupy.get_default_memory_pool()
        self._compiled: dict[str, Compiled] = {}

    def enter(self) -> None:
        """Make this the thread's current device, which is where CuPy does all its work.

        It stays current, so that Python's operators on the arrays that follow run there too.
        """
        devices.check_process()
        self._device.use()

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """A function of CuPy that may allocate, on this device and with our errors."""
        self.enter()
        try:
            result = function(*args, **kwargs)
        except self.cupy.cuda.memory.OutOfMemoryError as error:
            raise errors.OutOfMemoryError(f"cupy:{self.index}: out of memory: {error}") from error
        except ImportError as error:  # CuPy loads libraries such as cuBLAS on first use
            raise devices.unusable("a library that CuPy needs is missing", error) from error
        self.peak = max(self.peak, self._pool.used_bytes())
        return result

    @property
    def in_use(self) -> int:
        """The bytes of this device's pool that are in arrays."""
        self.enter()
        return int(self._pool.used_bytes())

    def allocate(self, size: int) -> Buffer:
        return self.call(self.cupy.empty, size, dtype=np.uint8)

    def upload(self, host: HostArray) -> Buffer:
        return self.call(self.cupy.array, host)

    def download(self, buffer: Buffer, offset: int, host: HostArray) -> None:
        self.enter()
        host[...] = self.cupy.ndarray(host.shape, host.dtype, memptr=buffer.data + offset).get()

    def compile(self, code: Dialect) -> Compiled:
        """CuPy compiles at the first launch, and keeps the binary on disk."""
        assert isinstance(code, CudaC)
        source = code.source()
        if source not in self._compiled:
            function = self.cupy.RawKernel(source, code.entry_point)
            self._compiled[source] = Compiled(function, code.argument_types())
        return self._compiled[source]

    @quietly  # a number too large for float32 becomes infinity
    def launch(self, kernel: Compiled, groups: int, size: int, arguments: Sequence[Any]) -> None:
        if groups * size > MOST_HIP_THREADS and self.cupy.cuda.runtime.is_hip:
            problem = f"ROCm starts at most {MOST_HIP_THREADS:,} threads at once; split the tensor"
            raise errors.unsupported(f"cupy:{self.index}", problem)
        # CuPy never looks at the kernel's parameters. It passes each number in the type it has.
        pairs = zip(kernel.argument_types, arguments)
        exact = tuple([value if kind is None else kind(value) for kind, value in pairs])
        self.enter()
        kernel.function((groups,), (size,), exact)

    def synchronize(self) -> None:
        self.enter()
        self._device.synchronize()
