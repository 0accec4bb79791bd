"""`load`."""

import io
import os
import pickle
from collections import OrderedDict
from types import ModuleType
from typing import Any

from reftorch.base import errors
from reftorch.core.tensor import Tensor
from reftorch.serialization import (
    archive,
    detect_format,
    files,
    legacy,
    names,
    restricted,
    safetensors,
)
from reftorch.serialization.files import FileLike, Source
from reftorch.serialization.state_dict import StateDict
from reftorch.serialization.storages import Contents, MapLocation, Storages, check_map_location


def load(
    f: FileLike,
    map_location: MapLocation = None,
    pickle_module: ModuleType | None = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read what `save` wrote, here or in PyTorch.

    With `weights_only=False` the file can run any code. Otherwise it can only make tensors, plain
    data, and what `safe_globals` lists.
    """
    check_map_location(map_location)
    is_restricted = _is_restricted(weights_only, pickle_module)
    options = {"encoding": "utf-8", **pickle_load_args}
    if is_restricted and (unknown := options.keys() - {"encoding", "errors"}):
        raise errors.argument("load", f"unexpected argument {min(unknown)!r}")
    with files.reading(f, bool(mmap)) as source:
        if safetensors.recognises(_head(source)):
            return safetensors.read(source, map_location)
        contents = _contents(source)
        storages = Storages(contents, map_location)
        if is_restricted:
            value = restricted.Restricted(contents.pickled, storages, **options).load()
        else:
            value = _unpickle(contents.pickled, storages, pickle_module or pickle, options)
        source.seek(contents.end)  # another checkpoint may follow
    return StateDict.like(value) if _is_state_dict(value) else value


def get_unsafe_globals_in_checkpoint(f: FileLike) -> list[str]:
    """The paths of the classes and functions that `safe_globals` would have to list for a file."""
    with files.reading(f) as source:
        return restricted.unlisted(_contents(source).pickled)


def _is_restricted(weights_only: bool | None, pickle_module: ModuleType | None) -> bool:
    if _is_set("TORCH_FORCE_WEIGHTS_ONLY_LOAD"):
        weights_only = True
    elif weights_only is None:
        weights_only = pickle_module is None and not _is_set("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
    if weights_only and pickle_module is not None:
        raise errors.runtime("load", "a pickle_module can't be restricted by weights_only=True")
    return weights_only


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "y", "yes", "true")


def _head(source: Source) -> bytes:
    head = source.read(512)
    source.seek(0)
    return head


def _contents(source: Source) -> Contents:
    head = _head(source)
    if head.startswith(archive.SIGNATURE):
        return archive.Archive(source)
    if head.startswith(legacy.SIGNATURES):
        return legacy.LegacyFile(source)
    if head and any(known.startswith(head) for known in (archive.SIGNATURE, *legacy.SIGNATURES)):
        raise errors.truncated()
    raise detect_format.diagnosis(head)


def _unpickle(
    pickled: bytes, storages: Storages, pickle_module: ModuleType, options: dict[str, Any]
) -> Any:
    class Unpickler(pickle_module.Unpickler):  # type: ignore[misc, name-defined]
        def find_class(self, module: str, name: str) -> Any:
            if names.is_pytorchs(module):
                return names.find(module, name)
            try:
                return super().find_class(module, name)
            except (AttributeError, ImportError) as error:
                error.add_note(f"hint: a file holds no code, so {module}.{name} must exist first")
                raise

        def persistent_load(self, fields: Any) -> Any:
            return storages.load(fields)

    return Unpickler(io.BytesIO(pickled), **options).load()


def _is_state_dict(value: Any) -> bool:
    return type(value) is OrderedDict and all(isinstance(x, Tensor) for x in value.values())
