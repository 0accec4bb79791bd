"""Training in several processes is not supported. Programs import this even to run in one."""

from typing import Any, NoReturn

from reftorch.base import errors
from reftorch.base.names import explain_missing

__all__ = ["destroy_process_group", "init_process_group", "is_available", "is_initialized"]


def is_available() -> bool:
    return False


def is_initialized() -> bool:
    return False


def init_process_group(*args: Any, **kwargs: Any) -> NoReturn:
    """Refused."""
    problem = "reftorch trains in one process"
    raise errors.unsupported("init_process_group", problem, "start the program without torchrun")


def destroy_process_group(group: object = None) -> NoReturn:
    """Refused, as there is never a group."""
    raise errors.assertion("destroy_process_group", "no process group has been started")


__getattr__ = explain_missing(__name__)
