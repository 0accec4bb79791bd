"""Selections, scans and scatters at sizes where the NumPy backend changes its method."""

import numpy as np
import pytest

from oracle import agree, gradients, sample

SHAPES = [((3000,), 0), ((9, 401), 1), ((401, 9), 0), ((3, 70, 300), 1), ((300, 33), 1)]
KINDS = ["spread", "ties", "odd", "float64", "bfloat16", "int64", "int8", "uint8", "extremes"]


def values(torch, shape, kind):
    rng = np.random.default_rng(0)
    if kind == "extremes":
        return torch.tensor(rng.integers(-(2**63), 2**63, shape))
    if kind in ("spread", "ties", "odd"):
        x = rng.standard_normal(shape).astype("float32")
        x = x if kind == "spread" else x.round()  # with zeros of both signs
        for special in (np.nan, -np.nan, np.inf, -np.inf) if kind == "odd" else ():
            x[rng.random(shape) < 0.5 / max(shape)] = special
        return torch.tensor(x)
    return sample(torch, *shape, dtype=kind, low=-40, high=40)


def is_ours(torch):
    return torch.__name__ == "reftorch"


@pytest.fixture(params=[(*case, kind) for case in SHAPES for kind in KINDS], ids=str)
def lines(request):
    shape, dim, kind = request.param
    return lambda torch: (values(torch, shape, kind), dim)


@pytest.mark.parametrize("descending", [False, True])
def test_sort_and_topk_are_stable(lines, descending):
    def program(torch):
        x, dim = lines(torch)
        ordered, ks = x.sort(dim=dim, descending=descending, stable=True), (1, 4, x.size(dim) // 3)
        if is_ours(torch):
            return ordered, [x.topk(k, dim, descending) for k in ks]
        return ordered, [[part.narrow(dim, 0, k) for part in ordered] for k in ks]

    agree(program)


def test_kthvalue_and_median(lines):
    def program(torch):
        x, dim = lines(torch)
        ks = (1, 3, x.size(dim) // 2, x.size(dim))
        if is_ours(torch):
            kth = [x.kthvalue(k, dim) for k in ks]
        else:
            kth = [[part.select(dim, k - 1) for part in x.sort(dim=dim, stable=True)] for k in ks]
        return kth, x.median(dim), x.median()

    agree(program)


def test_extremes_and_running_extremes(lines):
    def program(torch):
        x, dim = lines(torch)
        return x.max(dim), x.argmin(dim), x.argmax(), x.cummax(dim), x.cummin(dim)

    agree(program)


@pytest.mark.parametrize(("shape", "dim"), SHAPES)
def test_scans(shape, dim):
    def program(torch):
        x = sample(torch, *shape, low=0.9, high=1.1)
        return x.cumsum(dim), x.cumprod(dim), x.logcumsumexp(dim), (x > 1).cumsum(dim)

    agree(program, strides=True)


@pytest.mark.parametrize("reduce", ["sum", "mean", "prod", "amax", "amin"])
@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.parametrize("is_expanded", [False, True])
def test_scatter_reduce_in_several_blocks(reduce, include_self, is_expanded):
    def program(torch):
        x = sample(torch, 900, 32, dtype="float64", grad=True)
        src = sample(torch, 2500, 32, dtype="float64", grad=True)
        chosen = np.random.default_rng(0).integers(0, 900, (2500, 1 if is_expanded else 32))
        index = torch.tensor(chosen).expand(-1, 32)
        out = x.scatter_reduce(0, index, src, reduce, include_self=include_self)
        return out, gradients(torch, out, x, src)

    agree(program)
