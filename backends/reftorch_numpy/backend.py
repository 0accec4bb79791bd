"""NumPy has strides and mutation, so reads are views and writes happen in place."""

import contextvars
import functools
import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from reftorch.base import dtypes
from reftorch.base.dtypes import DType, Number
from reftorch.base.layout import Layout
from reftorch.base.window import Window
from reftorch.compute.backend import NO_FLAGS, Backend, Flags, HostArray, quietly
from reftorch.compute.formula import Array, Formula
from reftorch_numpy import blocks, windows
from reftorch_numpy.namespace import NumpyFormulaNamespace

LARGE = 3 * blocks.BLOCK_SIZE // 2

# NumPy keeps its settings in the context. Entering a prepared one is much quicker than `quietly`.
_SETTINGS = contextvars.Context()
_SETTINGS.run(np.seterr, all="ignore")
_SETTINGS.run(np.setbufsize, 1024)  # with more, NumPy copies broadcast rows that it could just read


@functools.cache
def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    if dtype is dtypes.bfloat16:
        importlib.import_module("ml_dtypes")  # which is slow, and teaches NumPy the name
    return np.dtype(dtype.name)


class NumpyBackend(Backend):
    patch_bytes = 2 * 1024 * 1024  # so that they are still in the cache for the product

    def __init__(self) -> None:
        super().__init__("cpu", np, index=None)
        self.formula_xp = NumpyFormulaNamespace()
        self.emulated = ()

    def describe(self) -> str:
        return f"NumPy {np.__version__}"

    def supports(self, dtype: DType) -> bool:
        return True

    def native(self, dtype: DType) -> Any:
        return numpy_dtype(dtype)

    def from_host(self, host: HostArray, dtype: DType) -> Array:
        return np.array(host, dtype=numpy_dtype(dtype), order="C")

    def to_host(self, array: Array) -> HostArray:
        return np.array(array)

    def run(
        self,
        formula: Formula,
        operands: Sequence[Array | Number],
        compute: DType,
        result: DType,
        flags: Flags = NO_FLAGS,
        out: Sequence[Array] | None = None,
    ) -> Array:
        return _SETTINGS.copy().run(self._run, formula, operands, compute, result, flags, out)

    def _run(
        self,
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
            on_block = functools.partial(self._call, formula, working, flags)
            return blocks.run(on_block, arrays, pieces, stored, out)

        if is_large and formula.is_sum:
            outputs = self._sum(formula, working, flags, arrays)
        elif is_loaded:
            outputs = formula.function(self.formula_xp, *arrays, **flags)
        else:
            outputs = self._call(formula, working, flags, arrays)
        if out is not None:
            blocks.store(out, outputs)
            return tuple(out) if isinstance(outputs, tuple) else out[0]
        if isinstance(outputs, tuple):
            return tuple([_new(x, stored, [*arrays, *outputs[:i]]) for i, x in enumerate(outputs)])
        return _new(outputs, stored, arrays)

    def _call(
        self, formula: Formula, working: np.dtype[Any], flags: Flags, arrays: Sequence[Array]
    ) -> Array:
        loaded = list(arrays)
        for position, array in enumerate(arrays):
            if array.dtype is not working and position not in formula.kept:
                loaded[position] = array.astype(working)
        return formula.function(self.formula_xp, *loaded, **flags)

    def _sum(
        self, formula: Formula, working: np.dtype[Any], flags: Flags, arrays: Sequence[Array]
    ) -> Array:
        """A sum over the outer dimensions, as the sum of its blocks' sums."""
        pieces = blocks.Blocks(arrays, ())
        if any(
            len(starts) > 1 and dim not in flags["axis"] for dim, starts in pieces.starts.items()
        ):
            return self._call(formula, working, flags, arrays)
        on_block = functools.partial(self._call, formula, working, flags)
        return self.formula_xp.sum(blocks.partial_sums(on_block, arrays, pieces), (0,), True)[0]

    def flatten(self, array: Array) -> Array:
        return np.ravel(array)

    def read(self, cells: Array, layout: Layout) -> Array:
        if 0 in layout.shape:
            return np.empty(layout.shape, cells.dtype)
        size = cells.itemsize
        strides = [stride * size for stride in layout.strides]
        return np.ndarray(layout.shape, cells.dtype, cells, layout.offset * size, strides)

    def write(self, cells: Array, layout: Layout, values: Array) -> Array:
        cells = _writable(cells)
        self.read(cells, layout)[...] = values
        return cells

    def put(self, cells: Array, addresses: Array, values: Array) -> Array:
        cells = _writable(cells)
        np.put(cells, addresses, values)
        return cells

    @quietly
    def scatter_add(self, values: Array, index: Array, size: int) -> Array:
        outer, count, inner = values.shape
        sums = np.zeros(outer * size * inner, values.dtype)
        # np.add.at is only fast on flat arrays. Their addresses are large, so they come in blocks.
        step = max(1, blocks.BLOCK_SIZE // max(outer * inner, 1))
        for start in range(0, count, step):
            rows = np.arange(outer)[:, None] * size + index[start : start + step]
            addresses = rows[:, :, None] * inner + np.arange(inner)
            np.add.at(sums, addresses.ravel(), values[:, start : start + step].ravel())
        return sums.reshape(outer, size, inner)

    def split_complex(self, array: Array) -> Array:
        return array[..., None].view(array.real.dtype)

    def join_complex(self, parts: Array) -> Array:
        return parts.view(np.result_type(parts, np.complex64))[..., 0]

    def unfold(self, images: Array, window: Window, fill: Number, by_tap: bool = False) -> Array:
        return windows.unfold(images, window, fill, by_tap)

    @quietly
    def fold(self, patches: Array, window: Window) -> Array:
        return windows.fold(patches, window)


def _writable(cells: Array) -> Array:
    """Memory that was only lent for reading, such as a `bytes`, is copied at the first write."""
    return cells if cells.flags.writeable else cells.copy()


def _scalar(number: Number, dtype: DType | None) -> Array:
    dtype = dtype or dtypes.dtype_of_number(number)
    return numpy_dtype(dtype).type(dtypes.convert(number, dtype))


def _new(output: Array, dtype: np.dtype[Any], taken: Sequence[Array]) -> Array:
    """`output` as an array of its own. It may be a scalar, or simply one of the operands."""
    for array in taken:
        if output is array:
            return np.array(output, dtype)
    return np.asarray(output, dtype)
