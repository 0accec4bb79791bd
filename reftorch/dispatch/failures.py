"""What happens to an error as it leaves a public function, and the one note kept for that."""

import gc
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from reftorch.base import errors, frames
from reftorch.base.report import Report, report_of
from reftorch.compute import selection
from reftorch.core.grad_mode import grad_mode
from reftorch.core.tensor import Tensor
from reftorch.diagnostics.graph_errors import NO_GRAD

# Each is given the report, the function and its arguments. `diagnostics.advice` supplies one.
EXPLAINERS: list[
    Callable[[Report, Callable[..., Any], Sequence[Any], Mapping[str, Any]], None]
] = []


def explain(
    error: Exception, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    """Describe the call. An outer call replaces this, so the user's own is what remains."""
    report = report_of(error)
    if report is None:
        return
    if not frames.user_entries(error):  # otherwise it came out of a hook, and is complete
        for explainer in EXPLAINERS:
            explainer(report, function, args, kwargs)
        report.show_in(error)
    frames.hide_ours(error)


def out_of_host_memory(error: MemoryError) -> errors.OutOfMemoryError:
    """PyTorch's error for NumPy's, which says what array it could not make."""
    itemsize = getattr(getattr(error, "dtype", None), "itemsize", 0)
    size = math.prod(getattr(error, "shape", ())) * itemsize
    tensors = [x for x in gc.get_objects() if issubclass(type(x), Tensor)]
    on_cpu = {x._storage: x._dtype for x in tensors if x._backend is selection.host()}
    in_use = sum(storage.size() * dtype.itemsize for storage, dtype in on_cpu.items())
    return errors.out_of_memory("cpu", size, in_use)


def note_missing_history(operator: str, result: Any, arguments: Sequence[Any]) -> None:
    """Remember why a result is cut off from its arguments' graph, for the error of `backward`."""
    cut = None
    for x in arguments:
        if type(x) is list and x:
            x = x[0]
        if isinstance(x, Tensor):
            if x._requires_grad:
                cut = operator if grad_mode.is_enabled else NO_GRAD
                break
            cut = cut or x._cut
    if cut is not None:
        for part in result if isinstance(result, tuple) else (result,):
            if isinstance(part, Tensor) and not part._requires_grad:
                part._cut = cut
