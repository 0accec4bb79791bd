"""The settings that PyTorch offers at its top level."""

import warnings
from dataclasses import dataclass

from reftorch.base import dtypes, errors
from reftorch.compat.backends.cuda import matmul
from reftorch.core.device import has_accelerator
from reftorch.dispatch.declare import FUNCTIONS
from reftorch.operators.tensor_types import TensorType

_PRECISIONS = ("highest", "high", "medium")


@dataclass
class _Settings:
    matmul_precision: str = "highest"
    deterministic: bool = False
    warn_only: bool = False
    interop_threads: int = 1


_settings = _Settings()


def set_float32_matmul_precision(precision: str) -> None:
    """Anything but "highest" lets cuBLAS multiply in TF32. Other devices ignore it."""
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


def set_num_interop_threads(count: int, /) -> None:
    """A hint, which is remembered. Operators always run one at a time."""
    if not isinstance(count, int) or count < 1:
        problem = f"expected a positive integer, got {count!r}"
        raise errors.runtime("set_num_interop_threads", problem)
    _settings.interop_threads = count


def get_num_interop_threads() -> int:
    """What `set_num_interop_threads` was last given."""
    return _settings.interop_threads


def set_default_tensor_type(t: TensorType | str, /) -> None:
    """The older form of `set_default_dtype`. The accelerator is the default device already."""
    name = t.removeprefix("torch.").removeprefix("cuda.") if isinstance(t, str) else None
    kind = t if name is None else FUNCTIONS.get(name)
    if not isinstance(kind, TensorType):
        raise errors.argument("set_default_tensor_type", f"{t!r} names no tensor type")
    if "cuda" in str(t) and not has_accelerator():
        raise errors.argument("set_default_tensor_type", f"{t!r} needs an accelerator")
    dtypes.set_default_dtype(kind.dtype)
