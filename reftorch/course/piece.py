"""A function of the library that an exercise leaves blank."""

import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

from reftorch.compute.formula import Formula
from reftorch.dispatch.pointwise import Pointwise


class Piece(NamedTuple):
    name: str
    function: Callable[..., Any]

    @property
    def place(self) -> str:
        """Its file and line."""
        code = self.function.__code__
        return f"{code.co_filename}:{code.co_firstlineno}"


def find(address: str) -> Piece:
    """The plain function behind "module:name". A pointwise operator stands for its derivative."""
    found, name = pkgutil.resolve_name(address), address.partition(":")[2]
    if isinstance(found, Pointwise):
        found, name = found.derivatives[0], f"{name}_grad"
    elif isinstance(found, Formula):
        found = found.function
    return Piece(name, inspect.unwrap(found))
