"""Calls that must raise, with PyTorch's exception class and the same message as on the cpu."""

import numpy as np
import pytest

from reftorch.base import dtypes
from reftorch_conformance import tolerances
from reftorch_conformance.case import Case, Data
from reftorch_conformance.comparing import Departure, Standard
from reftorch_conformance.findings import Finding
from reftorch_conformance.target import Target

INPUTS = {
    "x": Data(np.arange(6.0).reshape(2, 3), dtypes.float32),
    "y": Data(np.arange(4.0), dtypes.float32),
    "n": Data(np.array([0, 4, 1]), dtypes.int64),
}

REFUSED = {
    "add-shapes": ("x + y", RuntimeError),
    "add_-shapes": ("x[0].add_(x)", RuntimeError),
    "add_-dtypes": ("n.add_(0.5)", RuntimeError),
    "add_-expanded": ("y.expand(2, 4).add_(1)", RuntimeError),
    "add_-overlap": ("y[1:].add_(y[:-1])", RuntimeError),
    "add_-leaf": ("y.requires_grad_().add_(1)", RuntimeError),
    "sub-bool": ("(n > 0) - (n > 0)", RuntimeError),
    "floor_divide-zero": ("n // n", RuntimeError),
    "remainder-zero": ("n % 0", RuntimeError),
    "pow-negative": ("n ** -1", RuntimeError),
    "bitwise_and-float": ("x & x", RuntimeError),
    "where-mask": ("torch.where(x, x, x)", RuntimeError),
    "sum-dim": ("x.sum(2)", IndexError),
    "mean-integer": ("n.mean()", RuntimeError),
    "max-empty": ("y[:0].max()", RuntimeError),
    "argmax-empty": ("x[:, :0].argmax(1)", IndexError),
    "matmul-shapes": ("x @ x", RuntimeError),
    "matmul-dtypes": ("x @ n", RuntimeError),
    "view-size": ("x.view(4)", RuntimeError),
    "view-strides": ("x.t().view(6)", RuntimeError),
    "expand-size": ("x.expand(2, 4)", RuntimeError),
    "as_strided-bounds": ("y.as_strided((3,), (2,))", RuntimeError),
    "cat-shapes": ("torch.cat([x, x.t()])", RuntimeError),
    "__getitem__-bounds": ("y[n]", IndexError),
    "__getitem__-negative": ("y[-n - 1]", IndexError),
    "__getitem__-mask": ("y[n > 0]", IndexError),
    "__setitem__-bounds": ("y.__setitem__(n, 1.0)", IndexError),
    "gather-bounds": ("y.gather(0, n)", RuntimeError),
    "scatter_add-bounds": ("y.scatter_add(0, n, y)", RuntimeError),
    "topk-k": ("y.topk(5)", RuntimeError),
    "item-size": ("x.item()", RuntimeError),
    "conv1d-kernel": ("torch.conv1d(x[None, :1], y[None, None])", RuntimeError),
    "F.embedding-bounds": ("F.embedding(n, x)", IndexError),
    "F.cross_entropy-bounds": ("F.cross_entropy(x.t(), n)", IndexError),
    "F.layer_norm-shape": ("F.layer_norm(x, [2])", RuntimeError),
}


@pytest.mark.parametrize("name", REFUSED)
def test_error(name: str, target: Target) -> None:
    code, wanted = REFUSED[name]
    case = Case(f"result = {code}", INPUTS)
    target.check(case, Standard(tolerances.EXACT))
    error = target.run(case).error
    kin = {wanted.__name__, *[kind.__name__ for kind in wanted.__subclasses__()]}
    if error is None or error[0] not in kin:
        found = Departure("", wanted.__name__, error or "no error")
        raise Finding(lambda: target.script(case, found))
