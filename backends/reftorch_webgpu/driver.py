"""The `Driver` on wgpu.

wgpu has finalizers and callbacks in Python, which would swallow a Ctrl-C. So whatever makes or
drops its objects is `uninterrupted`.
"""

import ctypes
import os
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from reftorch.base import dtypes, errors
from reftorch.base.dtypes import DType
from reftorch.base.interrupts import uninterrupted
from reftorch.compute.backend import HostArray
from reftorch_kernels.dialect import Dialect
from reftorch_kernels.driver import Buffer, Compiled, Driver
from reftorch_kernels.pool import Block, Pool
from reftorch_webgpu import adapters
from reftorch_webgpu.arguments import MOST_ITEMS, Packer, too_many
from reftorch_webgpu.batches import ARGUMENT_BYTES, NUMBER, Batches
from reftorch_webgpu.dialect import WGSL

# Mesa's software device silently leaves all loops once a work-item has made 65,535 iterations.
LLVMPIPE_ITERATIONS = 60_000


class Pipeline(NamedTuple):
    handle: Any
    packer: Packer


class WebGPUDriver(Driver):
    dialect = WGSL
    has_halves = True
    kernel_variants = ("gpu",)
    vector_width = 1
    largest_buffer: int
    lacks = (dtypes.float64,)

    def __init__(self, wgpu: Any, adapter: Any) -> None:
        self.wgpu = wgpu
        self.device = adapters.open_device(wgpu, adapter)
        self.limits = limits = dict(self.device.limits)
        self.description = adapters.describe(adapter)
        self.is_gpu, self.is_integrated = adapters.is_gpu(adapter), adapters.is_integrated(adapter)
        self.largest_group = min(
            limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"]
        )
        self.shared_bytes = limits["max-compute-workgroup-storage-size"]
        # Metal counts the arguments and a table of sizes among its buffers.
        self.most_arrays = min(limits["max-storage-buffers-per-shader-stage"] - 2, 64)
        if "llvmpipe" in self.description:
            self.longest_loop = LLVMPIPE_ITERATIONS
        readable = limits["max-buffer-size"] - NUMBER.size
        largest = min(limits["max-storage-buffer-binding-size"], readable, 2**31)
        self.largest_buffer = largest // 16 * 16  # whole vectors
        self.pool = Pool(self._new_buffer, self.largest_buffer, settles=True)
        self._lock = threading.RLock()
        self._compiled: dict[str, Pipeline] = {}
        self.batches = Batches(wgpu, self.device)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._never_release)

    @staticmethod
    def stored_as(dtype: DType) -> DType:
        in_pairs = dtype in (*dtypes.HALVES, dtypes.uint16)
        return dtypes.int32 if dtype.itemsize < 4 and not in_pairs else dtype

    def departures(self) -> dict[str, str]:
        found = {
            "largest tensor": f"a tensor, or an operator's working array, can have at most "
            f"{self.largest_buffer:,} bytes; a larger one raises OutOfMemoryError",
            "small dtypes": "bool and the 8- and 16-bit integers take 4 bytes an element",
            "running totals": "cumsum and cumprod of float32 accumulate in float32, not float64",
        }
        if self.is_gpu:
            found["subnormal numbers"] = "arithmetic may take a float32 below 1.2e-38 for zero"
            found["division"] = (
                "rarely, a float32 quotient is rounded the wrong way in its last bit"
            )
        if self.longest_loop:
            found["largest window"] = (
                f"a window of about {self.longest_loop:,} taps or more may raise "
                "NotImplementedError, in pooling and in depthwise or integer convolutions"
            )
        return found

    def device_count(self) -> int:
        return adapters.count(self.wgpu)

    def reset_peak(self) -> None:
        with self._locked():
            self.pool.reset_peak()

    def memory(self) -> tuple[int, int]:
        with self._locked():
            return self.pool.in_use(), self.pool.peak

    # Memory

    def allocate(self, size: int) -> Buffer:
        with self._locked():
            if size > self.largest_buffer:
                raise self._out_of_memory(size)
            if self.pool.is_wasteful():
                self._release_idle()
            try:
                return self.pool.take(size)
            except self.wgpu.GPUError:
                self._release_idle()
            try:
                return self.pool.take(size)
            except self.wgpu.GPUError as error:
                raise self._out_of_memory(size) from error

    def upload(self, host: HostArray) -> Buffer:
        with self._locked():
            block = self.allocate(host.nbytes)
            if host.size:
                try:
                    self.batches.write(block.buffer, _whole_words(host))
                except self.wgpu.GPUError as error:
                    raise self._out_of_memory(host.nbytes) from error
            return block

    def download(self, buffer: Buffer, offset: int, host: HostArray) -> None:
        with self._locked():
            extra = offset % 4  # copies move whole words
            try:
                size = (extra + host.nbytes + 3) // 4 * 4
                data = self.batches.read(buffer.buffer, offset - extra, size)
            except self.wgpu.GPUOutOfMemoryError as error:
                raise self._out_of_memory(host.nbytes) from error
            _bytes_of(host)[:] = data[extra : extra + host.nbytes]

    @uninterrupted
    def _new_buffer(self, size: int) -> Any:
        return self.device.create_buffer(size=size, usage="STORAGE|COPY_SRC|COPY_DST")

    @uninterrupted
    def _release_idle(self) -> None:
        self.synchronize()
        self.batches.forget_bind_groups()
        self.pool.release_idle()

    def _out_of_memory(self, size: int) -> errors.OutOfMemoryError:
        limit = f"on this device one array can have {self.largest_buffer:,}"
        return errors.out_of_memory("webgpu", size, self.pool.in_use(), limit)

    # Kernels

    @uninterrupted
    def compile(self, code: Dialect) -> Compiled:
        source, packer = code.source(), Packer(code.parameters)
        arrays = sum(parameter.is_array for parameter in code.parameters)
        if arrays > (most := self.limits["max-storage-buffers-per-shader-stage"]):
            problem = f"it uses {arrays} arrays, and a kernel on this device can have {most}"
            raise errors.unsupported(code.name, problem)
        if packer.size > ARGUMENT_BYTES:
            problem = f"its sizes and strides take more than webgpu's {ARGUMENT_BYTES:,} bytes"
            raise errors.unsupported(code.name, problem)
        with self._locked():
            if source not in self._compiled:
                self._compiled[source] = Pipeline(self.batches.pipeline(source, arrays), packer)
            return self._compiled[source]

    def launch(self, kernel: Compiled, groups: int, size: int, arguments: Sequence[Any]) -> None:
        if groups * size > MOST_ITEMS:
            raise too_many()
        buffers = tuple([x.buffer for x in arguments if type(x) is Block])
        packed = kernel.packer.pack(groups, [x for x in arguments if type(x) is not Block])
        rows = -(-groups // self.limits["max-compute-workgroups-per-dimension"])
        with self._locked():
            self.batches.launch(kernel.handle, buffers, packed, (-(-groups // rows), rows))

    def synchronize(self) -> None:
        with self._locked():
            self.batches.synchronize()

    # Threads and processes

    def _locked(self) -> threading.RLock:
        adapters.check_process()  # first, since the lock may have been held during the fork
        return self._lock

    def _never_release(self) -> None:
        """Closing the device as a forked child exits would wait for threads that are gone."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))


def _bytes_of(host: HostArray) -> HostArray:
    return host.reshape(-1).view(np.uint8)


def _whole_words(host: HostArray) -> HostArray:
    missing = -host.nbytes % 4
    return np.pad(_bytes_of(host), (0, missing)) if missing else _bytes_of(host)
