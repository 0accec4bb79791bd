"""The far side of `probe`: a program that tries one device, and writes what it found to a file."""

import json
import sys
import traceback
from pathlib import Path

import numpy as np

from reftorch.base import dtypes, errors
from reftorch.compute import selection
from reftorch.compute.backend import Backend
from reftorch.compute.formula import total
from reftorch.compute.probe import Finding


def examine(name: str, index: int | None) -> Finding:
    try:
        backend = selection.load(name, index)
        check_kernels(backend)
        device = name if backend.index is None else f"{name}:{backend.index}"
        return {"status": "works", "device": device, **facts(backend)}
    except errors.BackendError as error:
        cause, _, fix = str(error).partition("\n  fix: ")
        cause = cause.partition(" is not available: ")[2] or cause
        return {"status": "unavailable", "cause": cause, "fix": fix}
    except Exception as error:
        return {
            "status": "failed",
            "cause": f"{type(error).__name__}: {error}",
            "fix": "report it, with the output of `reftorch doctor --json`",
            "output": traceback.format_exc(),
        }


def check_kernels(backend: Backend) -> None:
    """A formula needs the device's compiler, and a product may need its BLAS."""
    values = np.arange(6.0).reshape(2, 3)
    x = backend.from_host(values, dtypes.float32)
    product = backend.xp.matmul(x, backend.from_host(values.T, dtypes.float32))
    sums = backend.run(total, [product], dtypes.float32, dtypes.float32, {"axis": (1,)})
    got, right = backend.to_host(sums).ravel().tolist(), (values @ values.T).sum(1).tolist()
    if got != right:
        raise ArithmeticError(f"a kernel gave {got} instead of {right}")


def facts(backend: Backend) -> Finding:
    supported = [dtype for dtype in dtypes.BY_NAME.values() if backend.supports(dtype)]
    return {
        "index": backend.index,
        "device_count": backend.device_count(),
        "description": backend.describe(),
        "is_gpu": bool(backend.is_gpu),
        "is_integrated": bool(backend.is_integrated),
        "dtypes": [dtype.name for dtype in supported],
        "emulated": [dtype.name for dtype in supported if dtype in backend.emulated],
        "fallbacks": backend.fallbacks(),
        "departures": backend.departures(),
    }


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(examine(*selection.parse(sys.argv[1]))))
