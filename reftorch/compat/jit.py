"""TorchScript's annotations. Scripting is a hint about speed, and code runs as it is written."""

from typing import Any, Final, TypeVar

from reftorch.base.names import explain_missing

__all__ = [
    "Final",
    "annotate",
    "export",
    "ignore",
    "is_scripting",
    "is_tracing",
    "script",
    "unused",
]

T = TypeVar("T")


def script(obj: T) -> T:
    """The function or module itself."""
    return obj


export = unused = script


def ignore(drop: Any = False) -> Any:
    """A decorator, with or without arguments, that returns the function unchanged."""
    return drop if callable(drop) else script


def annotate(the_type: object, the_value: T) -> T:
    """`the_value` itself."""
    return the_value


def is_scripting() -> bool:
    return False


is_tracing = is_scripting

__getattr__ = explain_missing(__name__)
