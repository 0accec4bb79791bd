"""What happens to an error as it leaves a public function. None of this runs on success."""

import gc
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from reftorch.base import errors, frames
from reftorch.base.report import Report, report_of
from reftorch.compute import selection
from reftorch.core.storage import Storage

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
    storages = [x for x in gc.get_objects() if type(x) is Storage and x.backend is selection.host()]
    return errors.out_of_memory("cpu", size, sum(storage.array.nbytes for storage in storages))
