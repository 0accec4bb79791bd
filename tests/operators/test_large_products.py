"""On NumPy a product is rearranged to suit BLAS. Small whole numbers add up exactly, even so."""

import math

import numpy as np
import pytest
import torch as pytorch

import reftorch
from oracle import agree, gradients, sample
from reftorch_numpy import halves, products
from reftorch_numpy.blocks import BLOCK_SIZE


@pytest.fixture(autouse=True, params=[1, 3])
def threads(request):
    before = reftorch.get_num_threads()
    reftorch.set_num_threads(request.param)
    with reftorch.device("cpu"):
        yield
    reftorch.set_num_threads(before)


def check(expression, dtype="float32"):
    def results(torch):
        leaves = []

        def whole(*shape):
            values = np.random.default_rng(len(leaves)).integers(-2, 3, shape)
            leaves.append(torch.tensor(values).to(getattr(torch, dtype)).requires_grad_())
            return leaves[-1]

        out = eval(expression, {"whole": whole, "torch": torch, "F": torch.nn.functional})
        grads = torch.autograd.grad(out, list(leaves), whole(*out.shape).detach())
        return [(str(x.dtype), x.detach().float().tolist()) for x in (out, *grads)]

    assert results(reftorch) == results(pytorch)


@pytest.mark.parametrize(
    "expression",
    [
        "whole(70, 1) @ whole(1, 300)",
        "whole(3, 70, 1) @ whole(2, 1, 1, 90)",
        "whole(40, 1, 50) @ whole(1, 50, 60)",
        "whole(40, 2, 50).bmm(whole(50, 60).expand(40, 50, 60))",
        "whole(1, 2, 50) @ whole(50, 60).expand(4, 50, 60)",
        "whole(2, 3, 4, 2, 50) @ whole(2, 1, 1, 50, 60)",
        "whole(3, 4, 2, 50) @ whole(2, 3, 1, 50, 60)",
        "whole(50, 60) @ whole(40, 60, 1)",
        "whole(1, 1, 50, 60) @ whole(4, 5, 60, 3)",
        "whole(50, 60) @ whole(0, 60, 3)",
        "whole(60, 50) @ whole(1, 1, 50, 70)",
        "whole(5, 60, 50) @ whole(50)",
        "F.linear(whole(2, 300), whole(263, 300), whole(263))",
        "F.linear(whole(8, 9000), whole(7, 9000))",
        "whole(2, 3, 300) @ whole(2, 200, 300).mT",
    ],
)
def test_rearranged_products(expression):
    check(expression)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    "expression",
    [
        "F.linear(whole(1, 450), whole(650, 450), whole(650))",
        "whole(3, 450) @ whole(450, 650)",
        "whole(650, 450) @ whole(450)",
        "whole(450, 650).T @ whole(450, 2)",
        "whole(2, 40, 90) @ whole(2, 90, 70)",
    ],
)
def test_16_bit_products(expression, dtype):
    check(expression, dtype)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_16_bit_weight_is_never_widened_whole(monkeypatch, is_transposed):
    def counted(x, dtype):
        sizes.append(x.size)
        return astype(x, dtype)

    weight, row = reftorch.ones(1024, 1024).half(), reftorch.ones(1, 1024).half()
    astype, sizes = halves.astype, []
    monkeypatch.setattr(halves, "astype", counted)
    row @ (weight.T if is_transposed else weight)
    assert max(sizes) <= BLOCK_SIZE and sum(sizes) >= weight.numel()


@pytest.mark.parametrize("expression", ["weight @ batch", "batch.mT @ weight[None]"])
def test_a_shared_weight_gets_no_gradient_for_each_sample(monkeypatch, expression):
    def counted(a, b):
        sizes.append((product := matmul(a, b)).size)
        return product

    weight, batch = reftorch.ones(50, 50, requires_grad=True), reftorch.ones(30, 50, 1)
    matmul, sizes = products.matmul, []
    monkeypatch.setattr(products, "matmul", counted)
    eval(expression, {"weight": weight, "batch": batch}).sum().backward()
    assert max(sizes) == weight.numel()


@pytest.mark.parametrize(("dtype", "bits"), [("int64", 20), ("int64", 40), ("int8", 7)])
def test_integer_products_are_exact_and_wrap_around(dtype, bits):
    a, b = np.random.default_rng(0).integers(-(2**bits), 2**bits, (2, 90, 90), dtype)
    assert math.prod(a.shape) * len(b) > products.SMALL
    assert np.array_equal(reftorch.tensor(a) @ reftorch.tensor(b), a @ b)


@pytest.mark.parametrize(("queries", "keys"), [(1, 70), (5, 9), (600, 900)])
@pytest.mark.parametrize("options", [{}, {"is_causal": True}])
def test_grouped_attention(queries, keys, options):
    def program(torch):
        q = sample(torch, 1, 4, queries, 3, dtype="float64", grad=True)
        k, v = (sample(torch, 1, 2, keys, 3, dtype="float64", grad=True, seed=n) for n in (1, 2))
        out = torch.nn.functional.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)
        return out, gradients(torch, out, q, k, v)

    agree(program)
