"""The writes that are not simply another operator in place: `copy_` and `fill_`."""

from reftorch.base import dtypes, errors, shapes
from reftorch.core import transfer, writes
from reftorch.core.history import Rule, record, will_record
from reftorch.core.tensor import Tensor, wrap
from reftorch.ops.creation import filled, zeros_like
from reftorch.ops.declare import check_write, method, operator
from reftorch.ops.operands import Operand, as_operand

# The old values are gone, so their gradient is zero. The engine sums the source's over any
# dimensions that it was broadcast along.
_OVERWRITE = {"destination": Rule(zeros_like), "source": Rule(lambda grad: grad)}


def _overwrite(node: str, destination: Tensor, source: Tensor, recording: bool) -> Tensor:
    backend, dtype = destination._backend, destination.dtype
    values = transfer.converted_array(source, dtype, backend)
    result = wrap(backend.xp.broadcast_to(values, destination._shape), dtype, backend)
    if recording and dtype.is_floating_point:
        record(node, result, _OVERWRITE, {"destination": destination, "source": source})
    writes.assign(destination, result, is_new=False)
    return destination


@method()
def copy_(self: Tensor, src: Operand, non_blocking: bool = False) -> Tensor:
    """Overwrite this tensor with `src`, which may have any dtype and device, and broadcasts."""
    if not isinstance(src, Tensor):
        return fill_(self, src)
    recording = check_write("copy_", self, [src])
    if not shapes.stretches_to(src._shape, self._shape):
        raise errors.shape("copy_", f"shape {src._shape} can't be broadcast to {self._shape}")
    return _overwrite("CopyBackwards", self, src, recording)


@method()
def fill_(self: Tensor, value: Operand) -> Tensor:
    """Overwrite every element with `value`."""
    value = as_operand("fill_", value)
    if not isinstance(value, Tensor):
        dtypes.check_fits("fill_", value, self.dtype)
        value = filled((), value, self.dtype, self._backend)
    elif value.ndim:
        raise errors.shape("fill_", f"the value must be 0-d, not of shape {value._shape}")
    # Elements that share a cell agree on its new value, so an expanded tensor may be filled.
    recording = will_record(self, value)
    if recording:
        writes.check_history_allows_write("fill_", self)
    return _overwrite("FillBackward0", self, value, recording)


@operator()
def zero_(input: Tensor) -> Tensor:
    """Overwrite every element with zero."""
    return fill_(input, 0)
