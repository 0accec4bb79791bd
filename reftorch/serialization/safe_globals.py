"""The classes and functions that the user allows a restricted `load` to call."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from reftorch.base import errors

# An object, or an object and the path that files know it by.
Entry = Callable[..., Any] | tuple[Callable[..., Any], str]

_listed: list[Entry] = []


def _checked(entries: Iterable[Entry]) -> list[Entry]:
    if not isinstance(entries, Iterable):
        raise errors.wrong_type("safe_globals", "its argument", "a list of classes", entries)
    entries = list(entries)
    for entry in entries:
        is_pair = isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[1], str)
        if not is_pair and not hasattr(entry, "__qualname__"):
            expected = "a class, a function, or a pair of one and its path"
            raise errors.wrong_type("safe_globals", "each entry", expected, entry)
    return entries


def add_safe_globals(safe_globals: Iterable[Entry]) -> None:
    """Let `load` call these classes and functions from now on, with any arguments."""
    _listed.extend(_checked(safe_globals))


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Entry]) -> Iterator[None]:
    """`add_safe_globals`, for the length of a `with` block."""
    entries = _checked(safe_globals)
    _listed.extend(entries)
    try:
        yield
    finally:
        for entry in entries:
            if entry in _listed:
                _listed.remove(entry)


def get_safe_globals() -> list[Entry]:
    """What has been listed."""
    return list(dict.fromkeys(_listed))


def clear_safe_globals() -> None:
    """Forget all that has been listed."""
    _listed.clear()


def by_path() -> dict[str, Any]:
    pairs = [
        entry if isinstance(entry, tuple) else (entry, f"{entry.__module__}.{entry.__qualname__}")
        for entry in _listed
    ]
    return {path: value for value, path in pairs}
