"""The settings that PyTorch offers at its top level."""

import warnings
from dataclasses import dataclass

from reftorch.backends.cuda import matmul
from reftorch.base import errors

_PRECISIONS = ("highest", "high", "medium")


@dataclass
class _Settings:
    matmul_precision: str = "highest"
    deterministic: bool = False
    warn_only: bool = False


_settings = _Settings()


def set_float32_matmul_precision(precision: str) -> None:
    """Allow float32 products less precision. reftorch never takes the offer."""
    name = "set_float32_matmul_precision"
    if not isinstance(precision, str):
        raise errors.runtime(name, f"precision must be a string, not {type(precision).__name__}")
    if precision not in _PRECISIONS:
        problem = f"{precision!r} is not one of {', '.join(_PRECISIONS)}, so nothing changes"
        warnings.warn(f"{name}: {problem}", stacklevel=2)
        return
    _settings.matmul_precision = precision
    matmul.allow_tf32 = precision != "highest"


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was last given."""
    return _settings.matmul_precision


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Ask for results that repeat from run to run. In reftorch they always do."""
    for name, value in (("mode", mode), ("warn_only", warn_only)):
        if not isinstance(value, bool):
            raise errors.wrong_type("use_deterministic_algorithms", name, "a bool", value)
    _settings.deterministic, _settings.warn_only = mode, warn_only


def are_deterministic_algorithms_enabled() -> bool:
    """The `mode` that `use_deterministic_algorithms` was last given."""
    return _settings.deterministic


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` that `use_deterministic_algorithms` was last given."""
    return _settings.warn_only
