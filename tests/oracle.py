"""Run one program under PyTorch and under reftorch, and compare what comes out.

A program is a function of the torch-like module. reftorch runs it on the backend that
REFTORCH_BACKEND chooses.
"""

import re

import numpy as np
import pytest
import torch as pytorch

import reftorch

# (relative, absolute). A few units in the last place, as sums are taken in different orders.
TOLERANCES = {
    "torch.float64": (1e-11, 1e-12),
    "torch.float32": (2e-5, 2e-6),
    "torch.complex128": (1e-11, 1e-12),
    "torch.complex64": (2e-5, 2e-6),
    "torch.float16": (2e-3, 1e-3),
    "torch.bfloat16": (1.6e-2, 8e-3),
}


def sample(torch, *shape, dtype="float32", grad=False, seed=0, low=-2.0, high=2.0):
    """The same irregular values under either library."""
    values = np.random.default_rng([seed, *shape]).uniform(low, high, shape)
    if dtype == "bool":
        values = values > (low + high) / 2
    elif "complex" in dtype:
        values = values + 1j * np.random.default_rng([seed, *shape, 1]).uniform(low, high, shape)
    elif "int" in dtype:
        values = np.round(values * 3).astype(np.int64)
    return torch.tensor(values).to(getattr(torch, dtype)).requires_grad_(grad)


def gradients(torch, out, *inputs, create_graph=False):
    """The gradients of `out` under uneven weights, so that a misplaced one shows."""
    dtype = "complex64" if out.is_complex() else "float32"
    weights = sample(torch, *out.shape, dtype=dtype, seed=99, low=0.5).to(out.dtype)
    return torch.autograd.grad(out, inputs, weights, create_graph=create_graph)


def agree(program, strides=False):
    """Both libraries return the same dtypes, shapes and values, and strides if asked."""
    assert_same(program(reftorch), program(pytorch), strides)


def both_refuse(program, unknown=None):
    """Both libraries raise, and an `except` clause written for PyTorch's error catches ours.

    A misspelt name would do that too, and test nothing, so it fails. A program whose very point
    is a name that doesn't exist gives that name as `unknown`.
    """
    with pytest.raises(Exception) as expected:
        program(pytorch)
    with pytest.raises(expected.type) as found:
        program(reftorch)
    for error in (expected.value, found.value):
        if unknown is not None:
            assert unknown in str(error), f"{error!r} is not about {unknown!r}"
        elif _is_slip(error):
            pytest.fail(f"the program is refused for a name that doesn't exist: {error!r}")


def _is_slip(error):
    # Our error is looked at too, since PyTorch calls a misspelt required keyword a missing one.
    if isinstance(error, (NameError, ImportError, SyntaxError)):
        return True
    if isinstance(error, AttributeError):
        return re.search("has no attribute|Unknown attribute", str(error)) is not None
    keyword = "(unexpected|invalid|takes no) keyword|unexpected argument"
    return isinstance(error, TypeError) and re.search(keyword, str(error)) is not None


def assert_same(ours, theirs, strides=False, where="result"):
    if isinstance(theirs, pytorch.Tensor):
        _assert_same_tensor(ours, theirs, strides, where)
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs), where
        for key in theirs:
            assert_same(ours[key], theirs[key], strides, f"{where}[{key!r}]")
    elif isinstance(theirs, (list, tuple)):
        assert len(ours) == len(theirs), where
        for position, (a, b) in enumerate(zip(ours, theirs)):
            assert_same(a, b, strides, f"{where}[{position}]")
    elif isinstance(theirs, pytorch.dtype):
        assert str(ours) == str(theirs), where
    elif isinstance(theirs, (float, complex)):
        assert ours == pytest.approx(theirs, rel=2e-5, nan_ok=True), where
    else:
        assert type(ours) is type(theirs) and ours == theirs, f"{where}: {ours!r} != {theirs!r}"


def _assert_same_tensor(ours, theirs, strides, where):
    assert isinstance(ours, reftorch.Tensor), where
    assert str(ours.dtype) == str(theirs.dtype), where
    assert ours.shape == theirs.shape, where
    assert ours.requires_grad == theirs.requires_grad, where
    if strides and theirs.numel():
        assert ours.stride() == theirs.stride(), where
    a, b = np.array(ours.tolist()), np.array(theirs.tolist())
    if str(theirs.dtype) in TOLERANCES:
        rtol, atol = TOLERANCES[str(theirs.dtype)]
        np.testing.assert_allclose(a, b, rtol, atol, err_msg=where)
    else:
        np.testing.assert_array_equal(a, b, err_msg=where)
