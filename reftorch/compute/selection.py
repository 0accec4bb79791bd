"""Finding backends by name, and the one that REFTORCH_BACKEND chooses.

A backend's package registers a function under the entry-point group `reftorch.backends`. The
function takes a device index, or None for its preferred device, and returns a `Backend`.
Nothing is imported until it is asked for.
"""

import difflib
import functools
import os
import threading
from collections.abc import Callable
from importlib import metadata

from reftorch.base import errors
from reftorch.compute import array_api
from reftorch.compute.backend import Backend

_started: dict[tuple[str, int | None], Backend] = {}
_starting = threading.RLock()


@functools.cache
def installed() -> dict[str, metadata.EntryPoint]:
    return {entry.name.lower(): entry for entry in metadata.entry_points(group="reftorch.backends")}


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


def _factory(name: str) -> Callable[[int | None], Backend]:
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
    known = ", ".join([*sorted(installed()), f"{array_api.PREFIX}<module>"])
    close = difflib.get_close_matches(name, [*installed()], n=1)
    guess = f"did you mean {close[0]!r}? " if close else ""
    return f"{guess}REFTORCH_BACKEND can be {known}"


@functools.cache
def host() -> Backend:
    """The backend of the `cpu` device."""
    return load("numpy")


@functools.cache
def chosen_name() -> tuple[str, int | None]:
    name, index = parse(os.environ.get("REFTORCH_BACKEND", ""))
    return ("numpy" if name in ("", "cpu") else name), index


@functools.cache
def chosen() -> Backend:
    return load(*chosen_name())
