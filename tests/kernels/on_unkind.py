"""Run by test_unkind.py, in a process of its own: the imitation is unkind, and we survive it."""

import numpy as np
import pytest
import torch as pytorch
import unkind

import reftorch
from reftorch.base import dtypes
from reftorch.compute import selection
from reftorch.compute.formula import formula
from reftorch_webgpu import library

WHOLE = np.arange(1, 1001, dtype=np.float32)
NEAR_ONE = np.full(1000, 1 + 2**-12, np.float32)  # its square loses 2^-24 when it is rounded


@formula
def product(xp, a, b):
    return a * b


@formula
def quotient(xp, a, b):
    return a / b


@formula
def product_minus(xp, a, b, c):
    return a * b + -c


def run(function, *arrays):
    backend = unkind.create()
    operands = [backend.from_host(np.asarray(x), dtypes.float32) for x in arrays]
    return backend.to_host(backend.run(function, operands, dtypes.float32, dtypes.float32))


def test_subnormal_operands_and_results_are_flushed():
    assert not run(product, [1e-40, 1e-20] * 50_000, [1e10, 1e-20] * 50_000).any()
    assert np.float32(1e-20) * np.float32(1e-20) > 0  # and the oracle's are not


def test_it_divides_by_reciprocals_unless_the_library_corrects_that(monkeypatch):
    assert (run(quotient, WHOLE, WHOLE) == 1).all()
    monkeypatch.delitem(library.definitions(), "float_divide")
    np.testing.assert_array_equal(run(quotient, WHOLE, WHOLE), WHOLE * (1 / WHOLE))
    assert (WHOLE * (1 / WHOLE) < 1).sum() == 135


def test_it_fuses_across_statements_unless_the_library_prevents_that(monkeypatch):
    assert not run(product_minus, NEAR_ONE, NEAR_ONE, NEAR_ONE**2).any()
    monkeypatch.delitem(library.definitions(), "float_multiply")
    assert (run(product_minus, NEAR_ONE, NEAR_ONE, NEAR_ONE**2) == 2**-24).all()


def test_it_fuses_in_a_matmul():
    backend, x = unkind.create(), 1 + 2**-12
    rows, columns = np.tile([x, x], (40, 1)), np.tile([[x], [-x]], (1, 40))
    operands = [backend.from_host(y, dtypes.float32) for y in (rows, columns)]
    assert (abs(backend.to_host(backend.xp.matmul(*operands))) == 2**-24).all()


@np.errstate(all="ignore")
def test_quotients_of_any_bits_are_rounded_correctly():
    a, b = np.random.default_rng(0).integers(0, 2**32, (2, 500_000), np.uint32).view(np.float32)
    tiny = np.finfo(np.float32).tiny
    is_normal = ~((abs(a) < tiny) | (abs(b) < tiny) | (abs(a / b) < tiny))
    np.testing.assert_array_equal(run(quotient, a, b)[is_normal], (a / b)[is_normal])


@pytest.mark.parametrize(
    "expression",
    [
        "x.div(x, rounding_mode='trunc')",
        "(7 * x).div(x, rounding_mode='floor')",
        "x.div(0.1, rounding_mode='trunc')",
        "(x * x) // x",
        "(3 * x) % x",
        "(-3 * x).fmod(x)",
        "torch.autograd.grad(x.fmod(y := x.clone().requires_grad_()).sum(), y)[0]",
        "x.histc(41, 0, 41)",
        "x.histc(999)",
        "(x / 8).round(decimals=2)",
        "(x * 3e35) / (x * 3e35)",
    ],
)
def test_operators_that_divide_give_pytorchs_very_bits(expression):
    def program(torch, device):
        return eval(expression, {"torch": torch, "x": torch.tensor(WHOLE, device=device)})

    with selection.substituted(unkind.create()):
        assert program(reftorch, "webgpu:0").tolist() == program(pytorch, "cpu").tolist()
