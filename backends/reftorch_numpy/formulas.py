"""Running a formula: on small arrays by calling it, and on large ones a block at a time."""

import functools
import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from reftorch.base import dtypes
from reftorch.base.dtypes import DType, Number
from reftorch.compute.backend import Flags
from reftorch.compute.formula import Array, Formula
from reftorch_numpy import blocks
from reftorch_numpy.blocks import LARGE
from reftorch_numpy.namespace import NumpyFormulaNamespace

XP = NumpyFormulaNamespace()


@functools.cache
def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    if dtype is dtypes.bfloat16:
        importlib.import_module("ml_dtypes")  # which is slow, and teaches NumPy the name
    return np.dtype(dtype.name)


def run(
    formula: Formula,
    operands: Sequence[Array | Number],
    compute: DType,
    result: DType,
    flags: Flags,
    out: Sequence[Array] | None,
) -> Array:
    working, stored = numpy_dtype(compute), numpy_dtype(result)
    arrays: list[Array] = []
    is_large, is_loaded = False, True
    for x in operands:
        if not isinstance(x, np.ndarray):
            x = _scalar(x, None if len(arrays) in formula.kept else compute)
        elif x.size > LARGE:
            is_large = True
        is_loaded = is_loaded and x.dtype is working
        arrays.append(x)

    if is_large and (pieces := blocks.Blocks(arrays, flags.get("axis", ()))).count > 1:
        if not flags.get("axis"):
            arrays = [pieces.in_long_runs(array) for array in arrays]
        on_block = functools.partial(_call, formula, working, flags)
        return blocks.run(on_block, arrays, pieces, stored, out)
    if is_large and formula.is_sum:
        outputs = _sum(formula, working, flags, arrays)
    elif is_loaded and not flags:
        outputs = formula.function(XP, *arrays)
    else:
        outputs = _call(formula, working, flags, arrays)

    if out is not None:
        blocks.store(out, outputs)
        return tuple(out) if isinstance(outputs, tuple) else out[0]
    if isinstance(outputs, tuple):
        return tuple([_new(x, stored, [*arrays, *outputs[:i]]) for i, x in enumerate(outputs)])
    return _new(outputs, stored, arrays)


def _call(formula: Formula, working: np.dtype[Any], flags: Flags, arrays: Sequence[Array]) -> Array:
    loaded = list(arrays)
    for position, array in enumerate(arrays):
        if array.dtype is not working and position not in formula.kept:
            loaded[position] = array.astype(working)
    return formula.function(XP, *loaded, **flags)


def _sum(formula: Formula, working: np.dtype[Any], flags: Flags, arrays: Sequence[Array]) -> Array:
    """A sum over the outer dimensions, as the sum of its blocks' sums."""
    pieces = blocks.Blocks(arrays, ())
    if any(len(starts) > 1 and dim not in flags["axis"] for dim, starts in pieces.starts.items()):
        return _call(formula, working, flags, arrays)
    on_block = functools.partial(_call, formula, working, flags)
    arrays = [pieces.in_long_runs(array) for array in arrays]
    return XP.sum(blocks.partial_sums(on_block, arrays, pieces), (0,), True)[0]


def _scalar(number: Number, dtype: DType | None) -> Array:
    dtype = dtype or dtypes.dtype_of_number(number)
    if type(number) is not float or not dtype.is_floating_point:
        number = dtypes.convert(number, dtype)
    return np.array(number, numpy_dtype(dtype))


def _new(output: Array, dtype: np.dtype[Any], taken: Sequence[Array]) -> Array:
    """`output` as an array of its own. It may be a scalar, or simply one of the operands."""
    for array in taken:
        if output is array:
            return np.array(output, dtype)
    return np.asarray(output, dtype)
