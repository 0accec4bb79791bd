"""What is known of the integers in a storage, so that checking an index needn't wait for a device.

Bounds are found on the host at an upload, or follow from how the values were made, as in `arange`.
They are carried through copies, and dropped at a write. The cpu keeps none, since NumPy arrays
that share its memory can be written to unseen.
"""

from collections.abc import Sequence

from reftorch.base.dtypes import INTEGERS, DType, iinfo
from reftorch.compute import selection
from reftorch.compute.backend import HostArray
from reftorch.core.storage import Ranges
from reftorch.core.tensor import Tensor


def can_keep_bounds(tensor: Tensor) -> bool:
    return tensor._dtype in INTEGERS and tensor._backend is not selection.host()


def known_bounds(tensor: Tensor) -> Ranges | None:
    # A shell dtype may view the storage of signed integers, whose bounds are not its own.
    return None if tensor._memory is None or tensor._dtype.is_shell else tensor._memory.bounds


def with_bounds(new: Tensor, bounds: Ranges | None) -> Tensor:
    """`new`, which nothing else holds yet, known to have all its values within `bounds`."""
    if bounds is not None and can_keep_bounds(new):
        new._storage.bounds = bounds
    return new


def with_bounds_of(new: Tensor, sources: Sequence[Tensor]) -> Tensor:
    """`new`, whose values were all copied from `sources`."""
    if not can_keep_bounds(new):
        return new
    ranges: set[tuple[float, float]] = set()
    for source in sources:
        known = known_bounds(source)
        if known is None or (source._dtype is not new._dtype and not _holds(new._dtype, known)):
            return new
        ranges.update(known)
    return with_bounds(new, _joined(ranges))


def _holds(dtype: DType, ranges: Ranges) -> bool:
    limits = iinfo(dtype)
    return all(limits.min <= low and high <= limits.max for low, high in ranges)


def _joined(ranges: set[tuple[float, float]]) -> Ranges:
    """One range for those that start below zero, and one for the others."""
    sides = [[r for r in ranges if r[0] < 0], [r for r in ranges if r[0] >= 0]]
    return tuple((min(side)[0], max(high for _, high in side)) for side in sides if side)


def bounds_on_host(values: HostArray) -> Ranges:
    """Negative values get a range of their own, since labels use -100 for "ignore"."""
    has_negatives = values.size and values.min() < 0
    sides = [values[values < 0], values[values >= 0]] if has_negatives else [values]
    return tuple((side.min().item(), side.max().item()) for side in sides if side.size)
