"""What a device may answer if it takes subnormal float32 numbers for zero, as many GPUs do."""

from typing import Any

import numpy as np

from reftorch.base import dtypes
from reftorch.base.dtypes import DType, Number
from reftorch.compute import selection
from reftorch.compute.backend import Backend
from reftorch.compute.formula import Array
from reftorch_conformance.case import Case
from reftorch_conformance.running import Outcome, run
from reftorch_conformance.values import Values

SUBNORMAL = dtypes.finfo(dtypes.float32).tiny  # all below this is subnormal


def flushed(values: Values) -> Values:
    return np.where(np.abs(values) < SUBNORMAL, np.copysign(0, values), values)


def with_flushed_inputs(case: Case) -> list[Case]:
    """The other cases that a device may see: each input may be flushed, or not."""
    variants = [case]
    for name, x in case.inputs.items():
        if x.dtype.computed_in is dtypes.float32 and x.values[np.abs(x.values) < SUBNORMAL].any():
            variants += [y.with_input(name, x.with_values(flushed(x.values))) for y in variants]
    return variants[1:]


def run_flushing(case: Case) -> Outcome:
    """The case on NumPy, with every step of every formula flushed."""
    backend = _FlushingBackend("array-api:numpy", np)
    with selection.substituted(backend):
        return run(case, str(backend))


class _FlushingBackend(Backend):
    def load(self, operand: Array | Number, dtype: DType | None) -> Array:
        return _flushing(super().load(operand, dtype))

    def store(self, output: Array, dtype: DType) -> Array:
        return super().store(np.asarray(output), dtype)


class _FlushingArray(np.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        plain = [np.asarray(x) if isinstance(x, _FlushingArray) else x for x in inputs]
        return _flushing(getattr(ufunc, method)(*plain, **options))

    def __array_function__(self, *call: Any) -> Any:
        return _flushing(super().__array_function__(*call))


def _flushing(value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype == np.float32:
        return flushed(np.asarray(value)).view(_FlushingArray)
    return value
