"""Finding backends by name, and the one that REFTORCH_BACKEND chooses.

A backend's package registers a function under the entry-point group `reftorch.backends`. The
function takes a device index, or None for its preferred device, and returns a `Backend`.
Nothing is imported until it is asked for.
"""

import contextlib
import difflib
import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from importlib import metadata

from reftorch.base import errors
from reftorch.compute import array_api, probe
from reftorch.compute.backend import Backend
from reftorch.compute.meta.backend import MetaBackend

_BEST_FIRST = ("cupy", "opencl", "webgpu")
_BEST_FIRST_ON_MACOS = ("cupy", "webgpu", "opencl")  # Apple has given up OpenCL for Metal
_NEVER_A_GPU = ("numpy", "strict")

_started: dict[tuple[str, int | None], Backend] = {}
_starting = threading.RLock()
_switched_to: int | None = None
_local_rank, _local_ranks = 0, 1  # this process, among the ranks of its job on this host


@functools.cache
def installed() -> dict[str, metadata.EntryPoint]:
    return {entry.name.lower(): entry for entry in metadata.entry_points(group="reftorch.backends")}


@functools.lru_cache(maxsize=256)
def parse(text: str) -> tuple[str, int | None]:
    """Split "opencl:1" into a name and an index."""
    name, colon, index = (part.strip() for part in text.rpartition(":"))
    if colon and index.isdecimal():
        return _normalized(name), int(index)
    return _normalized(text.strip()), None


def _normalized(name: str) -> str:
    # Letter case doesn't matter, except in the name of a module.
    kind, colon, module = name.partition(":")
    return kind.strip().lower() + colon + module.strip()


def load(name: str, index: int | None = None) -> Backend:
    """The backend for a device, started on first use. A device never has two."""
    with _starting:
        if (name, index) not in _started:
            backend = _factory(name)(index)
            _started[name, index] = _started.setdefault((name, backend.index), backend)
        return _started[name, index]


@contextlib.contextmanager
def substituted(backend: Backend) -> Iterator[None]:
    """Let `backend` answer to its device's name for a while, as when testing one of its shapes."""
    key = (backend.device_type, backend.index)
    previous = _started.get(key)
    _started[key] = backend
    try:
        yield
    finally:
        if previous is None:
            del _started[key]
        else:
            _started[key] = previous


def _factory(name: str) -> Callable[[int | None], Backend]:
    if name == "meta":
        return MetaBackend
    if name.startswith(array_api.PREFIX):
        return functools.partial(array_api.create_from_module, name)
    if name not in installed():
        raise errors.backend(name, "no installed backend has that name", _suggestion(name))
    try:
        factory: Callable[[int | None], Backend] = installed()[name].load()
    except ImportError as error:
        cause = f"its package failed to import ({error})"
        raise errors.backend(name, cause, "install what it lacks, or reinstall it") from error
    return factory


def _suggestion(name: str) -> str:
    if not installed():
        return "install reftorch with pip, which registers its backends: pip install -e ."
    known = ", ".join([*sorted(installed()), "auto", f"{array_api.PREFIX}<module>"])
    close = difflib.get_close_matches(name, [*installed()], n=1)
    guess = f"did you mean {close[0]!r}? " if close else ""
    return f"{guess}REFTORCH_BACKEND can be {known}"


@functools.cache
def host() -> Backend:
    """The backend of the `cpu` device."""
    return load("numpy")


def auto_candidates() -> list[str]:
    """The backends that may have a GPU, best first. Plug-ins come after ours."""
    ours = _BEST_FIRST_ON_MACOS if sys.platform == "darwin" else _BEST_FIRST
    plug_ins = sorted(set(installed()) - {*ours, *_NEVER_A_GPU})
    return [name for name in ours if name in installed()] + plug_ins


def auto_choice(examine: Callable[[str], probe.Finding]) -> str:
    """The first backend with a discrete GPU that works, or else with an integrated one."""
    integrated = []
    for name in auto_candidates():
        finding = examine(name)
        if finding["status"] == "works" and finding["is_gpu"]:
            if not finding["is_integrated"]:
                return name
            integrated.append(name)
    return integrated[0] if integrated else "numpy"


def _best() -> tuple[str, int | None]:
    """No driver enters this process before it has passed a probe."""

    def examine(name: str) -> probe.Finding:
        finding = probe.probe(name)
        if finding["status"] not in ("works", "unavailable"):
            warnings.warn(f"auto passes over {name}: {finding['cause']}", stacklevel=2)
        return finding

    return auto_choice(examine), None


def setting() -> tuple[str, int | None]:
    """What REFTORCH_BACKEND says, which may be "auto"."""
    name, index = parse(os.environ.get("REFTORCH_BACKEND", ""))
    return ("numpy" if name in ("", "cpu") else name), index


@functools.cache
def _resolved_setting() -> tuple[str, int | None]:
    name, index = setting()
    if name == "meta":
        fix = 'unset REFTORCH_BACKEND, and call torch.set_default_device("meta")'
        raise errors.backend(name, "it has no values, so it can't be the accelerator", fix)
    if name != "auto":
        return name, index
    if index is not None:
        fix = "leave the index out, or name the backend that it belongs to"
        raise errors.backend(f"auto:{index}", "auto chooses the device too", fix)
    return _best()


def named_by_setting() -> tuple[str, int | None]:
    """The first device, "cuda:0". It is the one named, or else the preferred one, or rank 0's."""
    name, index = _resolved_setting()
    return name, shared_index(0) if _local_ranks > 1 else index


def chosen_name() -> tuple[str, int | None]:
    name, index = named_by_setting()
    if _switched_to is not None:
        return name, _switched_to
    return name, shared_index(_local_rank) if _local_rank else index


def share_devices(local_rank: int, local_ranks: int) -> None:
    """Deal the chosen backend's devices out to the ranks on this host. None is started yet."""
    global _local_rank, _local_ranks
    _local_rank, _local_ranks = local_rank, local_ranks
    chosen.cache_clear()


def shared_index(index: int) -> int | None:
    """The device that a program means by `index`, which is most often its LOCAL_RANK.

    Ranks may outnumber the devices, and then take them in turn.
    """
    if not 0 <= index < _local_ranks or _local_ranks == 1:
        return index
    name, named = _resolved_setting()
    if named is not None:
        return named
    preferred = load(name)
    first, last = 0, preferred.device_count() - 1
    # A rank on a lesser kind of device would hold all the others up.
    while first < (preferred.index or 0) and _is_lesser(load(name, first), preferred):
        first += 1
    while last > first and preferred.is_gpu and _is_lesser(load(name, last), preferred):
        last -= 1
    return first + index % (last - first + 1) if last > first else preferred.index


def _is_lesser(device: Backend, gpu: Backend) -> bool:
    return not device.is_gpu or (device.is_integrated and not gpu.is_integrated)


@functools.cache
def chosen() -> Backend:
    return load(*chosen_name())


def choose_index(index: int | None) -> None:
    """Switch to another device of the chosen backend. If that can't start, nothing changes."""
    global _switched_to
    load(chosen_name()[0], index)
    _switched_to = index
    chosen.cache_clear()
