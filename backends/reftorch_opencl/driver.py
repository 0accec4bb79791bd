"""The `Driver` on PyOpenCL."""

import contextlib
import threading
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from reftorch.base import dtypes, errors
from reftorch.compute.backend import HostArray
from reftorch_kernels import cache
from reftorch_kernels.dialect import Dialect
from reftorch_kernels.driver import Buffer, Compiled, Driver
from reftorch_kernels.pool import Block, Pool
from reftorch_opencl import devices, huge_pages
from reftorch_opencl.dialect import OpenCLC

# How many launches the host may be ahead of the device. Each holds on to memory while it waits.
LONGEST_QUEUE = 1024
LARGEST_QUEUE = 64 * 2**20  # and how many uploaded bytes

# The compiler is asked, not the device. On CPUs newer than itself, PoCL reports 16 lanes but
# compiles for 8, and a call such as exp(float16) then crashes the process.
VECTOR_WIDTH = """
__kernel void vector_width(__global int *lanes) {
#if defined(__AVX512F__)
    *lanes = 16;
#elif defined(__AVX__)
    *lanes = 8;
#else
    *lanes = 4;
#endif
}
"""


class OpenCLDriver(Driver):
    dialect = OpenCLC
    has_halves = True
    most_arrays = 36  # at 24 bytes each, within the 1,024 that every device allows for arguments

    def __init__(self, cl: Any, device: Any) -> None:
        self.cl = cl
        self.device = device
        self.description = devices.describe(device)
        self.is_gpu = devices.is_gpu(cl, device)
        self.largest_group = device.max_work_group_size
        self.shared_bytes = device.local_mem_size
        self.lacks = () if "cl_khr_fp64" in device.extensions else (dtypes.float64,)
        self.context = cl.Context([device])
        self.queue = cl.CommandQueue(self.context)
        # The queue runs in order, so a buffer can be reused while earlier kernels still read it.
        self.pool = Pool(huge_pages.allocator(cl, self.queue), device.max_mem_alloc_size)
        self._allocating = threading.RLock()
        self.peak = 0  # of `in_use`
        self._uploaded = 0  # bytes in buffers that are not the pool's
        self._uploads: dict[weakref.ref[Any], int] = {}  # the size of each
        self._freed: list[weakref.ref[Any]] = []
        self._upload_type = type("Upload", (cl.Buffer,), {})  # which allows weak references
        self._options = ["-cl-std=CL1.2", "-w"]
        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        self._largest_buffer, self._memory = device.max_mem_alloc_size, device.global_mem_size
        self._compiled: dict[str, Compiled] = {}
        self._launching = threading.Lock()  # a kernel's arguments are shared between threads
        self._queued = self._queued_bytes = 0
        self.vector_width = 4 if self.is_gpu else self._ask_vector_width()

    @property
    def in_use(self) -> int:
        """The bytes in buffers that are alive."""
        with self._allocating:
            while self._freed:
                self._uploaded -= self._uploads.pop(self._freed.pop())
            return self.pool.in_use() + self._uploaded

    def departures(self) -> dict[str, str]:
        if self.device.single_fp_config & self.cl.device_fp_config.DENORM:
            return {}
        return {"subnormal numbers": "arithmetic may take a float32 below 1.2e-38 for zero"}

    def device_count(self) -> int:
        return len(devices.available(self.cl))

    def reset_peak(self) -> None:
        self.peak = self.in_use

    def memory(self) -> tuple[int, int]:
        return self.in_use, self.peak

    def allocate(self, size: int) -> Buffer:
        with self._allocating:
            block = self.pool.reuse(size) if size <= self._largest_buffer else None
            if block is not None:
                if self.pool.lent + self._uploaded > self.peak:  # which may count freed uploads
                    self.peak = max(self.peak, self.in_use)
                return block
        self._make_room(size)
        try:
            with self._allocating:
                return self.pool.take(size)
        except self.cl.Error as error:
            raise self._out_of_memory(size) from error

    def upload(self, host: HostArray) -> Buffer:
        if not host.size:
            return self.allocate(0)
        self._make_room(host.nbytes)
        if self._queued_bytes > LARGEST_QUEUE:
            self.synchronize()
        self._queued_bytes += host.nbytes
        # Unlike a copy through the queue, this doesn't wait for the work before it.
        flags = self.cl.mem_flags.READ_WRITE | self.cl.mem_flags.COPY_HOST_PTR
        try:
            buffer = self._upload_type(self.context, flags, hostbuf=host)
        except self.cl.Error as error:
            raise self._out_of_memory(host.nbytes) from error
        with self._allocating:  # as in the pool, the callback is C, which can't swallow a Ctrl-C
            self._uploads[weakref.ref(buffer, self._freed.append)] = host.nbytes
            self._uploaded += host.nbytes
        return buffer

    def download(self, buffer: Buffer, offset: int, host: HostArray) -> None:
        devices.check_process()
        self.cl.enqueue_copy(self.queue, host, _handle(buffer), src_offset=offset)
        self._queued = self._queued_bytes = 0

    def compile(self, code: Dialect) -> Compiled:
        devices.check_process()
        assert isinstance(code, OpenCLC)
        source = code.source()
        if source not in self._compiled:
            (kernel,) = self._program(source).all_kernels()
            kernel.set_scalar_arg_dtypes(code.argument_types())  # which makes launches quicker
            self._compiled[source] = kernel
        return self._compiled[source]

    def launch(self, kernel: Compiled, groups: int, size: int, arguments: Sequence[Any]) -> None:
        devices.check_process()
        handles = [x.buffer if type(x) is Block else x for x in arguments]
        with self._launching:
            kernel(self.queue, (groups * size,), (size,), *handles)
        self._queued += 1
        if self._queued > LONGEST_QUEUE:
            self.synchronize()

    def synchronize(self) -> None:
        devices.check_process()
        self.queue.finish()
        self._queued = self._queued_bytes = 0

    def _ask_vector_width(self) -> int:
        answer, buffer = np.zeros(1, np.int32), self.allocate(4)
        (kernel,) = self._program(VECTOR_WIDTH).all_kernels()
        kernel(self.queue, (1,), (1,), _handle(buffer))
        self.download(buffer, 0, answer)
        return int(answer[0])

    def _program(self, source: str) -> Any:
        cl, device = self.cl, self.device
        key = "\n".join([self.description, device.version, *self._options, source])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            if binary := cache.load("opencl", key):
                with contextlib.suppress(cl.Error):
                    return cl.Program(self.context, [device], [binary]).build(self._options)
            program = cl.Program(self.context, source).build(self._options, cache_dir=False)
        with contextlib.suppress(OSError):
            cache.save("opencl", key, program.get_info(cl.program_info.BINARIES)[0])
        return program

    def _make_room(self, size: int) -> None:
        """Some drivers promise any amount of memory and fail later, so we keep count."""
        devices.check_process()
        needed = self.in_use + size
        if size > self._largest_buffer or needed > self._memory:
            raise self._out_of_memory(size)
        self.peak = max(self.peak, needed)
        if self.pool.is_wasteful() or needed + 2 * self.pool.idle > self._memory:
            self.synchronize()  # or the queue would keep the buffers alive beside their successors
            with self._allocating:
                self.pool.release_idle()

    def _out_of_memory(self, size: int) -> errors.OutOfMemoryError:
        limit = f"the device has {self._memory:,}, and one array can have {self._largest_buffer:,}"
        return errors.out_of_memory("opencl", size, self.in_use, limit)


def _handle(buffer: Buffer) -> Any:
    """PyOpenCL's own object, for an upload or for a block of the pool."""
    return buffer.buffer if type(buffer) is Block else buffer
