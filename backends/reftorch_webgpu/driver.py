"""The `Driver` on wgpu. Launches are recorded, and submitted to the device in batches.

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
from reftorch_webgpu.dialect import WGSL

BATCH = 64  # launches
ARGUMENT_BYTES = 4096  # the most that one launch can have
# How far the host may be ahead of the device. What waits in the queue holds on to memory.
LONGEST_QUEUE, LARGEST_QUEUE = 32, 256 * 2**20  # batches, and uploaded bytes
KEPT_BIND_GROUPS = 4096
# Mesa's software device silently leaves all loops once a work-item has made 65,535 iterations.
LLVMPIPE_ITERATIONS = 60_000


class Pipeline(NamedTuple):
    handle: Any
    packer: Packer


class Dispatch(NamedTuple):
    pipeline: Any
    bind_group: Any
    arguments_at: int
    grid: tuple[int, int]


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
        self.is_gpu = adapters.is_gpu(adapter)
        self.largest_group = min(
            limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"]
        )
        self.shared_bytes = limits["max-compute-workgroup-storage-size"]
        # Metal counts the arguments and a table of sizes among its buffers.
        self.most_arrays = min(limits["max-storage-buffers-per-shader-stage"] - 2, 64)
        if "llvmpipe" in self.description:
            self.longest_loop = LLVMPIPE_ITERATIONS
        largest = min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"], 2**31)
        self.largest_buffer = largest // 16 * 16  # whole vectors
        self.pool = Pool(self._new_buffer, self.largest_buffer)
        self._lock = threading.RLock()
        self._compiled: dict[str, Pipeline] = {}
        self._layouts: dict[int, Any] = {}
        self._bind_groups: dict[tuple[Any, ...], Any] = {}
        self._uniforms = self.device.create_buffer(
            size=BATCH * ARGUMENT_BYTES, usage="UNIFORM|COPY_DST|COPY_SRC"
        )
        # The batch so far: its launches, their arguments, and the buffers that they use.
        self._dispatches: list[Dispatch] = []
        self._arguments = bytearray()
        self._used: set[Any] = set()
        self._queued_batches = self._queued_bytes = 0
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
            found["division"] = "WebGPU lets float32 division be off by 2.5 units in the last place"
        if self.longest_loop:
            found["largest window"] = (
                f"a convolution or pooling window of about {self.longest_loop:,} taps or more "
                "raises NotImplementedError"
            )
        return found

    def device_count(self) -> int:
        return len(adapters.available(self.wgpu))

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
            if block.buffer in self._used:  # unsubmitted launches still need the old contents
                self._submit()
            if host.size:
                try:
                    self.device.queue.write_buffer(block.buffer, 0, _whole_words(host))
                except self.wgpu.GPUError as error:
                    raise self._out_of_memory(host.nbytes) from error
            self._queued_bytes += host.nbytes
            self._keep_queue_short()
            return block

    def download(self, buffer: Buffer, offset: int, host: HostArray) -> None:
        with self._locked():
            extra = offset % 4  # copies move whole words
            try:
                data = self._read(buffer.buffer, offset - extra, (extra + host.nbytes + 3) // 4 * 4)
            except self.wgpu.GPUOutOfMemoryError as error:
                raise self._out_of_memory(host.nbytes) from error
            _bytes_of(host)[:] = data[extra : extra + host.nbytes]

    @uninterrupted
    def _new_buffer(self, size: int) -> Any:
        return self.device.create_buffer(size=size, usage="STORAGE|COPY_SRC|COPY_DST")

    @uninterrupted
    def _release_idle(self) -> None:
        self.synchronize()
        self._bind_groups.clear()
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
                layouts = [self._layout(arrays)]
                handle = self.device.create_compute_pipeline(
                    layout=self.device.create_pipeline_layout(bind_group_layouts=layouts),
                    compute={"module": self.device.create_shader_module(code=source)},
                )
                self._compiled[source] = Pipeline(handle, packer)
            return self._compiled[source]

    def launch(self, kernel: Compiled, groups: int, size: int, arguments: Sequence[Any]) -> None:
        if groups * size > MOST_ITEMS:
            raise too_many()
        buffers = tuple([x.buffer for x in arguments if type(x) is Block])
        packed = kernel.packer.pack(groups, [x for x in arguments if type(x) is not Block])
        rows = -(-groups // self.limits["max-compute-workgroups-per-dimension"])
        with self._locked():
            if len(self._dispatches) >= BATCH:
                self._submit()
                self._keep_queue_short()
            if buffers not in self._bind_groups:
                self._add_bind_group(buffers)
            bind_group, start = self._bind_groups[buffers], len(self._arguments)
            padding = -len(packed) % self.limits["min-uniform-buffer-offset-alignment"]
            self._arguments += packed + bytes(padding)
            self._used.update(buffers)
            self._dispatches.append(
                Dispatch(kernel.handle, bind_group, start, (-(-groups // rows), rows))
            )

    def _layout(self, arrays: int) -> Any:
        if arrays not in self._layouts:
            kinds = [
                {"type": "uniform", "has_dynamic_offset": True},
                *[{"type": "storage"}] * arrays,
            ]
            self._layouts[arrays] = self.device.create_bind_group_layout(
                entries=[
                    {"binding": i, "visibility": "COMPUTE", "buffer": kind}
                    for i, kind in enumerate(kinds)
                ]
            )
        return self._layouts[arrays]

    @uninterrupted
    def _add_bind_group(self, buffers: tuple[Any, ...]) -> None:
        if len(self._bind_groups) >= KEPT_BIND_GROUPS:
            self._bind_groups.clear()
        bound = [{"buffer": self._uniforms, "size": ARGUMENT_BYTES}, *buffers]
        self._bind_groups[buffers] = self.device.create_bind_group(
            layout=self._layout(len(buffers)),
            entries=[{"binding": i, "resource": x} for i, x in enumerate(bound)],
        )

    # The queue

    def synchronize(self) -> None:
        with self._locked():
            self._read(self._uniforms, 0, 4)

    @uninterrupted
    def _read(self, buffer: Any, offset: int, size: int) -> Any:
        """Waits for all the work so far."""
        self._submit()
        self._queued_batches = self._queued_bytes = 0
        return self.device.queue.read_buffer(buffer, offset, size)

    def _submit(self) -> None:
        if self._dispatches:
            self._submit_batch()

    @uninterrupted  # also since the batch could be lost, or run twice
    def _submit_batch(self) -> None:
        self.device.queue.write_buffer(self._uniforms, 0, bytes(self._arguments))
        encoder = self.device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        for pipeline, bind_group, arguments_at, grid in self._dispatches:
            compute.set_pipeline(pipeline)
            compute.set_bind_group(0, bind_group, [arguments_at])
            compute.dispatch_workgroups(*grid)
        compute.end()
        commands = encoder.finish()
        self._dispatches, self._arguments, self._used = [], bytearray(), set()
        self.device.queue.submit([commands])
        self._queued_batches += 1

    def _keep_queue_short(self) -> None:
        if self._queued_batches > LONGEST_QUEUE or self._queued_bytes > LARGEST_QUEUE:
            self.synchronize()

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
