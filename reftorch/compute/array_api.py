"""Backends that are nothing but an Array API namespace, and so run on the reference kernels."""

import importlib
from collections.abc import Sequence

import numpy as np

from reftorch.base import errors
from reftorch.base.dtypes import DType, Number
from reftorch.compute.backend import NO_FLAGS, Backend, Flags
from reftorch.compute.formula import Array, Formula

PREFIX = "array-api:"
_SIGNS_OF_THE_STANDARD = ("asarray", "astype", "concat", "permute_dims", "take", "float32")


class NamespaceBackend(Backend):
    # Many namespaces wrap NumPy, which warns of 1 / 0. PyTorch never does.
    @np.errstate(all="ignore")
    def run(
        self,
        formula: Formula,
        operands: Sequence[Array | Number],
        compute: DType,
        result: DType,
        flags: Flags = NO_FLAGS,
        out: Sequence[Array] | None = None,
    ) -> Array:
        return super().run(formula, operands, compute, result, flags, out)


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
    return NamespaceBackend(name, xp)
