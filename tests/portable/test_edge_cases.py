"""Inputs that are easy to get wrong, with their right values written out.

Each test runs under PyTorch too, which holds the written values to it.
"""

import math

import pytest
import torch as pytorch

import reftorch

pytestmark = pytest.mark.parametrize("torch", [reftorch, pytorch], ids=["reftorch", "pytorch"])


def test_pow_has_no_nan_gradient_at_a_zero_base(torch):
    base = torch.zeros(4, requires_grad=True)
    exponent = torch.tensor([0.0, 0.5, 1.0, 2.0], requires_grad=True)
    out = base**exponent
    out.sum().backward()
    assert out.tolist() == [1, 0, 0, 0]
    assert base.grad.tolist() == [0, math.inf, 1, 0]
    assert exponent.grad.tolist() == [0, 0, 0, 0]


def test_a_0d_tensor_widens_only_a_lower_kind(torch):
    floats, ints = torch.ones(2), torch.ones(2, dtype=torch.int32)
    double, long = torch.tensor(0.5, dtype=torch.float64), torch.tensor(3)
    assert (floats + double).dtype == (double + floats).dtype == torch.float32
    assert (floats * long.expand(2)).dtype == torch.float32
    assert (ints * long).dtype == torch.int32
    assert (ints * double).dtype == torch.float64
    assert (floats + double[None]).dtype == (floats[0] + double).dtype == torch.float64


def test_a_negative_base_takes_a_tensor_of_whole_exponents(torch):
    out = torch.tensor([-3.0, -0.5, -2.0, -2.0]) ** torch.tensor([4.0, 5.0, -2.0, 1.5])
    assert out.tolist() == pytest.approx([81, -1 / 32, 0.25, math.nan], nan_ok=True)


def test_ignored_rows_leave_the_weighted_smoothing_term_and_the_divisor(torch):
    logits = torch.tensor([[0.0, math.log(3)], [50.0, -50.0], [0.0, 0.0]], requires_grad=True)
    loss = torch.nn.functional.cross_entropy(
        logits, torch.tensor([1, -100, 0]), torch.tensor([1.0, 3.0]), label_smoothing=0.2
    )
    loss.backward()
    # The two rows that count have the probabilities (1/4, 3/4) and (1/2, 1/2).
    on_targets = 3 * math.log(4 / 3) + math.log(2)
    on_all = math.log(4) + 3 * math.log(4 / 3) + 4 * math.log(2)
    assert loss.item() == pytest.approx((0.8 * on_targets + 0.2 * on_all / 2) / (3 + 1))
    assert logits.grad[1].tolist() == [0, 0]


def test_circular_padding_on_one_side_feeds_a_convolution(torch):
    x = torch.tensor([[[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]]], requires_grad=True)
    padded = torch.nn.functional.pad(x, (2, 0, 0, 1), mode="circular")
    out = torch.nn.functional.conv2d(padded, torch.tensor([[[[1.0, 0, 0], [0, 0, 10.0]]]]))
    out[0, 0, 0, :2].sum().backward()
    assert out[0, 0].tolist() == [[42, 53, 61], [15, 26, 34]]
    assert x.grad[0, 0].tolist() == [[0, 1, 1], [10, 10, 0]]
