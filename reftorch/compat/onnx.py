"""Export to ONNX is not supported. Programs import this even when they export nothing."""

from typing import Any, NoReturn

from reftorch.base import errors
from reftorch.base.names import explain_missing

__all__ = ["export", "is_in_onnx_export"]


def export(*args: Any, **kwargs: Any) -> NoReturn:
    """Not supported: it always raises."""
    hint = "save the model's state_dict(), and export it with PyTorch"
    raise errors.unsupported("export", "reftorch cannot write ONNX files", hint)


def is_in_onnx_export() -> bool:
    return False


__getattr__ = explain_missing(__name__)
