"""From a pickle's reference to a storage, to that storage on its device."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from reftorch.base import dtypes, errors
from reftorch.base.dtypes import DType
from reftorch.compute.backend import Backend, HostArray
from reftorch.core.device import Device, backend_for
from reftorch.core.reinterpreting import flat, in_order
from reftorch.core.transfer import move
from reftorch.operators.creation import empty
from reftorch.operators.untyped_storage import UntypedStorage
from reftorch.serialization.names import StorageType
from reftorch.serialization.rebuilding import is_count

MapLocation = str | Device | Mapping[str, Any] | Callable[[UntypedStorage, str], Any] | None


class Contents(Protocol):
    """What a file of either format holds."""

    pickled: bytes
    byteorder: str
    end: int

    def size_of(self, key: str) -> int | None: ...
    def read(self, key: str) -> HostArray: ...


class Reference(NamedTuple):
    dtype: DType
    key: str
    location: str
    length: int
    part: slice | None  # before PyTorch 0.4, a storage could be a part of another


def reference(fields: Any) -> Reference:
    """What a pickle's persistent id says: ("storage", its type, key, location, length)."""
    if type(fields) is not tuple or len(fields) not in (5, 6):
        raise errors.damaged("it refers to something that is not a storage")
    tag, kind, key, location, length = map(_text, fields[:5])
    view = fields[5] if len(fields) == 6 else None
    if kind is UntypedStorage:
        kind = StorageType(dtypes.uint8)
    types = tuple(map(type, (tag, kind, key, location)))
    if types != (str, StorageType, str, str) or tag != "storage" or not is_count(length):
        raise errors.damaged("it describes a storage wrongly")
    return Reference(kind.dtype, key, location, length, _part(view, length))


def _text(field: Any) -> Any:
    return field.decode("latin-1") if type(field) is bytes else field  # as Python 2 wrote it


def _part(view: Any, length: int) -> slice | None:
    if view is None:
        return None
    is_valid = type(view) is tuple and len(view) == 3 and all(map(is_count, view[1:]))
    if not is_valid or view[1] + view[2] > length:
        raise errors.damaged("a part of a storage reaches outside it")
    return slice(view[1], view[1] + view[2])


def is_module_class(fields: Any) -> bool:
    """The legacy format wraps the class of a module as ("module", class, file name, source)."""
    return type(fields) is tuple and len(fields) == 4 and _text(fields[0]) == "module"


class Storages:
    """Reads each of a file's storages once, so that tensors go on sharing it."""

    def __init__(self, contents: Contents, map_location: MapLocation) -> None:
        self._contents, self._map_location = contents, map_location
        self._loaded: dict[str, UntypedStorage] = {}

    def load(self, fields: Any) -> Any:
        if is_module_class(fields):
            return fields[1]
        dtype, key, location, length, part = reference(fields)
        claimed, held = length * dtype.itemsize, self._contents.size_of(key)
        if claimed != held:
            raise errors.damaged(f"a storage should have {claimed:,} bytes, and has {held or 0:,}")
        if key not in self._loaded and maps_to_meta(location, self._map_location):
            self._loaded[key] = meta_storage(length, dtype)
        elif key not in self._loaded:
            storage = from_bytes(self._contents.read(key), dtype, self._contents.byteorder)
            self._loaded[key] = place(storage, location, self._map_location)
        if part is None and self._loaded[key]._cells.dtype is dtype:
            return self._loaded[key]  # the very one, as `tensor_of_dtype` may change its dtype
        cells = self._loaded[key]._as(dtype)
        return UntypedStorage._of(cells if part is None else cells[part])


def from_bytes(data: HostArray, dtype: DType, byteorder: str) -> UntypedStorage:
    return UntypedStorage._of(flat(in_order(data, dtype, byteorder), dtype))


def meta_storage(length: int, dtype: DType) -> UntypedStorage:
    return UntypedStorage._of(empty(length, dtype=dtype, device="meta"))


def maps_to_meta(location: str, map_location: MapLocation) -> bool:
    """Then a storage's bytes need not be read. A function has to see them before it can tell."""
    target = map_location.get(location) if isinstance(map_location, Mapping) else map_location
    return isinstance(target, str | Device) and Device(target).type == "meta"


def check_map_location(map_location: Any) -> None:
    if not (isinstance(map_location, str | Device | Mapping | None) or callable(map_location)):
        expected = "a device, a dict of device names or a function"
        raise errors.wrong_type("load", "map_location", expected, map_location)


def place(storage: UntypedStorage, location: str, map_location: MapLocation) -> UntypedStorage:
    """A cpu storage that was saved from `location`, on the device where it belongs."""
    if callable(map_location):
        placed = map_location(storage, location)
        if placed is None:
            return _moved(storage, _saved_backend(location))
        if not isinstance(placed, UntypedStorage):
            raise errors.wrong_type("load", "map_location's result", "a storage or None", placed)
        return placed
    target = map_location.get(location) if isinstance(map_location, Mapping) else map_location
    return _moved(storage, _saved_backend(location) if target is None else backend_for(target))


def _saved_backend(location: str) -> Backend:
    problem = f"the file was saved from the device {location[:40]!r}, which is not available"
    refusal = errors.device("load", problem, 'pass map_location="cpu"')
    # A backend's name can be that of any module, so a file is not allowed to choose one.
    if not re.fullmatch(r"(cpu|cuda)(:[0-9]{1,4})?", location):
        raise refusal
    try:
        return backend_for(location)
    except errors.BackendError as error:
        raise refusal from error


def _moved(storage: UntypedStorage, backend: Backend) -> UntypedStorage:
    cells = storage._cells
    if backend is cells._backend:
        return storage
    return UntypedStorage._of(move(cells, backend))
