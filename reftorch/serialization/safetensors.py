"""Reading the safetensors format: a 64-bit size, that much JSON, and then the tensors' bytes."""

import json
import math
from typing import Any

from reftorch.base import dtypes, errors
from reftorch.base.dtypes import DType
from reftorch.base.layout import contiguous_strides
from reftorch.core.tensor import Tensor
from reftorch.serialization import rebuilding
from reftorch.serialization.files import Source
from reftorch.serialization.storages import (
    MapLocation,
    from_bytes,
    maps_to_meta,
    meta_storage,
    place,
)

_DTYPES = {
    "BOOL": dtypes.bool_,
    "F8_E4M3": dtypes.float8_e4m3fn,
    "F8_E5M2": dtypes.float8_e5m2,
    "BF16": dtypes.bfloat16,
    "C64": dtypes.complex64,
    **{f"U{bits}": dtypes.named(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"I{bits}": dtypes.named(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"F{bits}": dtypes.named(f"float{bits}") for bits in (16, 32, 64)},
}


def recognises(head: bytes) -> bool:
    """The size is far below 2**32, and the JSON is an object."""
    return head[4:9] == b"\0\0\0\0{"


def read(source: Source, map_location: MapLocation) -> dict[str, Tensor]:
    size = int.from_bytes(source.read(8), "little")
    entries = _entries(source.array(8, size).tobytes())
    tensors, expected = {}, 0
    for start, stop, name, dtype, shape in entries:
        if start != expected or stop - start != math.prod(shape) * dtype.itemsize:
            raise errors.damaged("a tensor's shape doesn't fit its place in the safetensors data")
        if 8 + size + stop > source.size:
            raise errors.truncated()
        if maps_to_meta("cpu", map_location):
            storage = meta_storage(math.prod(shape), dtype)
        else:
            data = source.array(8 + size + start, stop - start)
            storage = place(from_bytes(data, dtype, "little"), "cpu", map_location)
        expected = stop
        tensors[name] = rebuilding.tensor(storage, 0, shape, contiguous_strides(shape))
    return tensors


def _entries(text: bytes) -> list[tuple[int, int, str, DType, tuple[int, ...]]]:
    """Each tensor's range of bytes, name, dtype and shape, in the order of the data."""
    try:
        header = json.loads(text)
        header.pop("__metadata__", None)
        return sorted(_entry(name, **fields) for name, fields in header.items())
    except (ValueError, TypeError, RecursionError) as error:
        raise errors.damaged("its safetensors header can't be read") from error


def _entry(
    name: str, dtype: str, shape: Any, data_offsets: Any
) -> tuple[int, int, str, DType, tuple[int, ...]]:
    start, stop = data_offsets
    are_counts = all(map(rebuilding.is_count, (start, stop, *shape)))
    if not are_counts or len(shape) > rebuilding.MOST_DIMENSIONS:
        raise ValueError("an impossible size")
    if dtype not in _DTYPES:
        raise errors.checkpoint(f"holds the dtype {dtype!s:.20}, which reftorch does not have")
    return start, stop, name, _DTYPES[dtype], tuple(shape)
