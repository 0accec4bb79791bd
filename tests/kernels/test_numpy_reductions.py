"""The NumPy backend rearranges a reduction by its sizes and strides. The result stays the same."""

import itertools

import numpy as np
import pytest

from reftorch_numpy.reductions import reduce

SHAPES = [(70_001,), (3, 40_003), (5003, 3), (2100, 31), (301, 300), (7, 130, 9), (400, 2, 1, 6)]
LAYOUTS = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.T,
    "sliced": lambda x: x[..., 1:],
    "stepped": lambda x: x[..., ::2],
    "reversed": lambda x: x[::-1],
    "expanded": lambda x: np.broadcast_to(x[:1], x.shape),
}


def every_axis(x):
    counts = range(x.ndim + 1)
    return [axis for n in counts for axis in itertools.combinations(range(x.ndim), n)]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_element_counts_once(shape, layout):
    whole = np.random.default_rng(0).integers(-50, 50, shape)
    operands = {
        np.add: whole.astype(np.float32),  # whose sums are exact
        np.maximum: whole + np.random.default_rng(1).random(shape),
        np.multiply: whole | 1,
        np.logical_and: whole != 0,
    }
    for ufunc, x in operands.items():
        x = LAYOUTS[layout](x)
        for axis in every_axis(x):
            expected = ufunc.reduce(x, axis, keepdims=True)
            np.testing.assert_array_equal(reduce(ufunc, x, axis), expected, strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [*SHAPES, (1300, 3)], ids=str)
def test_sums_keep_their_digits(shape, layout):
    x = LAYOUTS[layout](np.full(shape, 0.1, np.float32))
    for axis in every_axis(x):
        expected = x.sum(axis, np.float64, keepdims=True)
        np.testing.assert_allclose(reduce(np.add, x, axis), expected, rtol=3e-6)
