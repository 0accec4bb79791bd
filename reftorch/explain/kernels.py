"""`kernel`: the source that a device would compile for a call.

The call is made on a backend that has the real templates and dialect, and no device under them.
The core imports no backend, so this is found in the package that the backend's entry point names.
"""

import copy
import importlib
from collections.abc import Callable
from typing import Any

from reftorch.base import errors
from reftorch.base.frames import entry_point
from reftorch.base.report import report_of
from reftorch.compute import selection
from reftorch.compute.backend import Backend
from reftorch.core import transfer
from reftorch.core.device import device_of
from reftorch.core.generator import get_rng_state, set_rng_state
from reftorch.core.tensor import Tensor, alias
from reftorch.nn import Module

# For each dialect, its backend and the variant of its kernels.
DIALECTS = {
    "opencl": ("opencl", "gpu"),
    "opencl-cpu": ("opencl", "cpu"),
    "cuda": ("cupy", "gpu"),
    "wgsl": ("webgpu", "gpu"),
}


@entry_point
def kernel(fn: Callable[..., Any], /, *args: Any, dialect: str = "opencl", **kwargs: Any) -> str:
    """One program with every kernel that `fn(*args, **kwargs)` launches. None of them is run.

    `fn` gets copies of the tensors and modules among its arguments. It may be a module itself.
    """
    if not callable(fn):
        raise errors.wrong_type("kernel", "fn", "a function or a Module", fn)
    backend = _dry_backend(dialect)
    random_state = get_rng_state()
    try:
        with selection.substituted(backend), device_of(backend):
            fn, args, kwargs = _copied((fn, args, kwargs), backend)
            backend.forget()
            fn(*args, **kwargs)
    except RuntimeError as error:
        if (report := report_of(error)) is None or report.kind != "device":
            raise
        problem = "fn uses a tensor that is not among its arguments"
        raise errors.device("kernel", problem, "pass that tensor, or its module, as one") from None
    finally:
        set_rng_state(random_state)
    source: str = backend.listing()
    if not source:
        hint = "views need none, and some operators and dtypes run on the host"
        raise errors.value("kernel", "this call launches no kernel", hint)
    return source


def _dry_backend(dialect: str) -> Any:
    name = dialect.strip().lower() if isinstance(dialect, str) else None
    if name not in DIALECTS:
        known = ", ".join(map(repr, DIALECTS))
        raise errors.value("kernel", f"dialect must be one of {known}, got {dialect!r}")
    backend, variant = DIALECTS[name]
    return importlib.import_module(selection.installed()[backend].module).create_dry(variant)


def _copied(value: Any, backend: Backend) -> Any:
    """`value` with its tensors on `backend`, and cut off from the originals' gradients."""
    if isinstance(value, Tensor):
        return transfer.move(alias(value), backend).requires_grad_(value.requires_grad)
    if isinstance(value, Module):
        return copy.deepcopy(value).to(device_of(backend))
    if type(value) in (list, tuple):
        return type(value)(_copied(part, backend) for part in value)
    if type(value) is dict:
        return {key: _copied(part, backend) for key, part in value.items()}
    return value
