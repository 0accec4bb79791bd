"""Backends that are nothing but an Array API namespace, and so run on the reference kernels."""

import importlib

from reftorch.base import errors
from reftorch.compute.backend import Backend

PREFIX = "array-api:"
_SIGNS_OF_THE_STANDARD = ("asarray", "astype", "concat", "permute_dims", "take", "float32")


def create_strict(index: int | None) -> Backend:
    """The backend that allows only what the standard promises."""
    return _create("strict", "array_api_strict", index, "pip install array-api-strict")


def create_from_module(name: str, index: int | None) -> Backend:
    module = name.removeprefix(PREFIX)
    return _create(name, module, index, f"install the package that provides {module!r}")


def _create(name: str, module: str, index: int | None, fix: str) -> Backend:
    if index:
        raise errors.backend(f"{name}:{index}", "it has only one device", f"use {name!r}")
    try:
        xp = importlib.import_module(module)
    except (ImportError, ValueError, TypeError) as error:  # the last two for "" and ".name"
        raise errors.backend(name, f"importing {module!r} failed ({error})", fix) from error
    missing = [function for function in _SIGNS_OF_THE_STANDARD if not hasattr(xp, function)]
    if missing:
        cause = f"{module!r} is not an Array API namespace: it lacks {', '.join(missing)}"
        raise errors.backend(name, cause, f"name one that is, such as {PREFIX}numpy")
    return Backend(name, xp)
