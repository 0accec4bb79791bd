"""Make one call under both libraries, and say how the outcomes differ."""

import warnings

import numpy as np
import torch as pytorch

import reftorch
from op_db.cases import find, rebuild, tensors_in
from oracle import TOLERANCES, assert_same, sample

UNINITIALISED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}


def outcome(torch, case, widen=False):
    """The result, the arguments afterwards and the gradients; or else the exception."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            warnings.simplefilter("ignore", FutureWarning)
            args, kwargs = rebuild(torch, (case.args, case.kwargs), {}, widen)
            inputs = tensors_in(torch, (args, kwargs))
            torch.manual_seed(0)
            result = find(torch, case.name)(*args, **kwargs)
            gradients = _gradients(torch, tensors_in(torch, result), inputs)
    except Exception as error:
        return error
    if case.name in UNINITIALISED:
        result = torch.zeros_like(result, requires_grad=result.requires_grad)
    return {"result": result, "inputs": inputs, "gradients": gradients}


def difference(case, theirs):
    """How reftorch departs from PyTorch's outcome `theirs`, in words. None if it doesn't."""
    ours = outcome(reftorch, case)
    if isinstance(theirs, Exception):
        if isinstance(ours, type(theirs)):
            return None
        got = repr(ours) if isinstance(ours, Exception) else "no error"
        return f"expected {theirs!r}, got {got}"
    if isinstance(ours, Exception):
        return f"raised {ours!r}"
    try:
        for part in theirs:
            _compare(ours[part], theirs[part], part, lambda part=part: _exact(case, part))
    except AssertionError as error:
        return " ".join(str(error).split())
    return None


def _gradients(torch, outputs, inputs):
    """Under uneven weights, so that a misplaced gradient shows. An unused input has zeros."""
    outputs = [out for out in outputs if out.requires_grad]
    inputs = [x for x in inputs if x.requires_grad]
    if not outputs or not inputs:
        return []
    weights = [
        sample(torch, *out.shape, dtype=_widest(out), seed=seed, low=0.5).to(out.dtype)
        for seed, out in enumerate(outputs)
    ]
    found = torch.autograd.grad(outputs, inputs, weights, allow_unused=True)
    return [torch.zeros_like(x) if grad is None else grad for x, grad in zip(inputs, found)]


def _widest(tensor):
    return "complex128" if tensor.is_complex() else "float64"


def _exact(case, part):
    """PyTorch's answer in float64."""
    answer = outcome(pytorch, case, widen=True)
    assert not isinstance(answer, Exception), f"{part} differs, and has no float64 form"
    return answer[part]


def _compare(ours, theirs, where, exact):
    if isinstance(theirs, (list, tuple)):
        assert isinstance(ours, (list, tuple)) and len(ours) == len(theirs), f"{where}: length"
        for i, (a, b) in enumerate(zip(ours, theirs)):
            _compare(a, b, f"{where}[{i}]", lambda i=i: exact()[i])
    elif isinstance(theirs, pytorch.Tensor):
        assert isinstance(ours, reftorch.Tensor), f"{where}: not a tensor"
        a, b = ((str(x.dtype), tuple(x.shape), x.requires_grad) for x in (ours, theirs))
        assert a == b, f"{where}: {a} != {b}"
        _compare_values(ours, theirs, where, exact)
    else:
        assert_same(ours, theirs, where=where)


def _compare_values(ours, theirs, where, exact):
    """Each element is near PyTorch's, or near its float64 answer.

    The second matters where PyTorch loses digits, as when it rounds between the steps of a 16-bit
    operator. Terms that cancel leave an error in proportion to the terms and not to their sum, so
    the tolerance grows by twice the most by which PyTorch itself misses it.
    """
    a, b = _array(ours), _array(theirs)
    if str(theirs.dtype) not in TOLERANCES:
        np.testing.assert_array_equal(a, b, err_msg=where)
        return
    rtol, atol = TOLERANCES[str(theirs.dtype)]
    far = ~np.isclose(a, b, rtol, atol, equal_nan=True)
    if far.any():
        right = _array(exact())
        finite = np.isfinite(b) & np.isfinite(right)
        lost = (np.abs(b[finite] - right[finite]) - rtol * np.abs(right[finite])).max(initial=0)
        np.testing.assert_allclose(a[far], right[far], rtol, atol + 2 * lost, err_msg=where)


def _array(tensor):
    tensor = tensor.detach().cpu()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy(force=True)
