"""The device's queue. Launches are recorded, submitted in batches, and checked to have run.

wgpu doesn't notice when Metal drops a batch, and its results then read as zeros. So batches are
numbered, and each ends by counting itself on the device. Every read compares the two numbers.
"""

import contextlib
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from reftorch.base import errors
from reftorch.base.interrupts import uninterrupted

BATCH = 64  # launches
ARGUMENT_BYTES = 4096  # the most that one launch can have
# How far the host may be ahead of the device. What waits in the queue holds on to memory.
LONGEST_QUEUE, LARGEST_QUEUE = 32, 256 * 2**20  # batches, and uploaded bytes
SMALL_READ = 4096  # bytes
KEPT_BIND_GROUPS = 32_768  # enough for the few steps after which a training loop repeats itself

# The number is uploaded, so the count also stops for good if a batch's uploads are dropped.
COUNT_BATCH = """
@group(0) @binding(0) var<uniform> number: u32;
@group(0) @binding(1) var<storage, read_write> finished: u32;
@compute @workgroup_size(1)
fn main() { if (finished + 1u == number) { finished = number; } }
"""
NUMBER = struct.Struct("<I")
RESTART = "start the program again, since no tensor on the device can be trusted"


class Dispatch(NamedTuple):
    pipeline: Any
    bind_group: Any
    arguments_at: int
    grid: tuple[int, int]


class Batches:
    """Not safe for threads by itself: the driver holds its lock around each call."""

    def __init__(self, wgpu: Any, device: Any) -> None:
        self.wgpu, self.device = wgpu, device
        self._alignment = device.limits["min-uniform-buffer-offset-alignment"]
        self._layouts: dict[int, Any] = {}
        self._bind_groups: dict[tuple[Any, ...], Any] = {}
        self._uniforms = device.create_buffer(
            size=(BATCH + 1) * ARGUMENT_BYTES, usage="UNIFORM|COPY_DST"
        )
        self._finished = device.create_buffer(size=NUMBER.size, usage="STORAGE|COPY_SRC")
        self._small_staging = self._new_staging(SMALL_READ)  # so that waiting needs no memory
        self._count = Dispatch(
            self.pipeline(COUNT_BATCH, 1), self._new_bind_group((self._finished,)), 0, (1, 1)
        )
        self._number = 0  # of the last batch that was submitted
        self._queued_batches = self._queued_bytes = 0
        self._begin()

    def _begin(self) -> None:
        """An empty batch. Its number will come first among its arguments."""
        self._dispatches: list[Dispatch] = []
        self._arguments = bytearray(self._alignment)
        self._used: set[Any] = set()

    # Pipelines and their bindings

    def pipeline(self, source: str, arrays: int) -> Any:
        with self._noticing_loss():
            layout = self.device.create_pipeline_layout(bind_group_layouts=[self._layout(arrays)])
            module = self.device.create_shader_module(code=source)
            return self.device.create_compute_pipeline(layout=layout, compute={"module": module})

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

    def _new_bind_group(self, buffers: tuple[Any, ...]) -> Any:
        bound = [{"buffer": self._uniforms, "size": ARGUMENT_BYTES}, *buffers]
        with self._noticing_loss():
            return self.device.create_bind_group(
                layout=self._layout(len(buffers)),
                entries=[{"binding": i, "resource": x} for i, x in enumerate(bound)],
            )

    @uninterrupted
    def _add_bind_group(self, buffers: tuple[Any, ...]) -> None:
        if len(self._bind_groups) >= KEPT_BIND_GROUPS:
            self.forget_bind_groups()
        self._bind_groups[buffers] = self._new_bind_group(buffers)

    def forget_bind_groups(self) -> None:
        """They keep their buffers alive."""
        self._bind_groups.clear()

    # Work

    def launch(
        self, pipeline: Any, buffers: tuple[Any, ...], arguments: bytes, grid: tuple[int, int]
    ) -> None:
        if len(self._dispatches) >= BATCH:
            self._submit()
            self._keep_queue_short()
        if buffers not in self._bind_groups:
            self._add_bind_group(buffers)
        dispatch = Dispatch(pipeline, self._bind_groups[buffers], len(self._arguments), grid)
        self._arguments += arguments + bytes(-len(arguments) % self._alignment)
        self._used.update(buffers)
        self._dispatches.append(dispatch)

    def write(self, buffer: Any, data: Any) -> None:
        if buffer in self._used:  # unsubmitted launches still need the old contents
            self._submit()
        with self._noticing_loss():
            self.device.queue.write_buffer(buffer, 0, data)
        self._queued_bytes += data.nbytes
        self._keep_queue_short()

    @uninterrupted
    def read(self, buffer: Any, offset: int, size: int) -> Any:
        """Waits for all the work so far, and raises an error unless all of it ran."""
        with self._noticing_loss():
            staging = self._small_staging if size <= SMALL_READ else self._new_staging(size)
            self._submit(
                (buffer, offset, staging, 0, size), (self._finished, 0, staging, size, NUMBER.size)
            )
            staging.map_sync("READ")
            data = staging.read_mapped(0, size + NUMBER.size)
            staging.unmap()
        self._queued_batches = self._queued_bytes = 0
        if data[size:] != NUMBER.pack(self._number):
            cause = "the device dropped some work, as it may when memory runs out"
            raise errors.backend("webgpu", cause, RESTART)
        return data[:size]

    def _new_staging(self, size: int) -> Any:
        """A buffer that the host can map, with room for the count after `size` bytes."""
        return self.device.create_buffer(size=size + NUMBER.size, usage="MAP_READ|COPY_DST")

    def synchronize(self) -> None:
        self.read(self._finished, 0, NUMBER.size)

    @uninterrupted  # also since the batch could be lost, or run twice
    def _submit(self, *copies: tuple[Any, int, Any, int, int]) -> None:
        """Send the batch to the device. The `copies` between buffers follow its launches."""
        number = (self._number + 1) % 2**32
        NUMBER.pack_into(self._arguments, 0, number)
        with self._noticing_loss():
            self.device.queue.write_buffer(self._uniforms, 0, bytes(self._arguments))
            encoder = self.device.create_command_encoder()
            compute = encoder.begin_compute_pass()
            for pipeline, bind_group, arguments_at, grid in [*self._dispatches, self._count]:
                compute.set_pipeline(pipeline)
                compute.set_bind_group(0, bind_group, [arguments_at])
                compute.dispatch_workgroups(*grid)
            compute.end()
            for copy in copies:
                encoder.copy_buffer_to_buffer(*copy)
            commands = encoder.finish()
            self._number = number
            self._queued_batches += 1
            self._begin()
            self.device.queue.submit([commands])

    def _keep_queue_short(self) -> None:
        if self._queued_batches > LONGEST_QUEUE or self._queued_bytes > LARGEST_QUEUE:
            self.synchronize()

    @contextlib.contextmanager
    def _noticing_loss(self) -> Iterator[None]:
        """wgpu has no class for a lost device. Any call may say so, or a read may fail to map."""
        try:
            yield
        except errors.BackendError:
            raise
        except (self.wgpu.GPUError, RuntimeError) as error:
            if "device is lost" in str(error) or "Could not map" in str(error):
                cause = "the device was lost, as it is when a GPU is reset"
                raise errors.backend("webgpu", cause, RESTART) from error
            raise
