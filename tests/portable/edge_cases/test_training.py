"""Layers, losses and optimizers."""

import math
from math import inf

import pytest


def near(expected):
    return pytest.approx(expected, rel=2e-6)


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


def test_a_mean_over_only_ignored_rows_is_nan(torch):
    assert torch.nn.functional.cross_entropy(torch.ones(2, 3), torch.tensor([-100, -100])).isnan()


def test_binary_cross_entropy_takes_huge_logits_and_has_a_slope_at_zero(torch):
    logits = torch.tensor([200.0, 200.0, -200.0, 0.0, 0.0], requires_grad=True)
    target = torch.tensor([0.0, 1.0, 1.0, 0.0, 1.0])
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    loss.sum().backward()
    assert loss.tolist() == near([200, 0, 200, math.log(2), math.log(2)])
    assert logits.grad.tolist() == near([1, 0, -1, 0.5, -0.5])


def test_a_query_that_may_see_nothing_gets_zeros_where_softmax_gives_nan(torch):
    q, k = (torch.ones(1, 1, 2, 1, requires_grad=True) for _ in range(2))
    v = torch.tensor([[[[2.0], [6.0]]]], requires_grad=True)
    visible = torch.tensor([[False, False], [True, True]])
    out = torch.nn.functional.scaled_dot_product_attention(q, k, v, visible)
    out.sum().backward()
    found = [x.flatten().tolist() for x in (out, q.grad, k.grad, v.grad)]
    assert found == [near([0, 4]), near([0, 0]), near([-1, 1]), near([0.5, 0.5])]
    assert torch.full((2,), -inf).softmax(0).isnan().all()


def test_max_pool_pads_below_any_value_and_favours_the_first_of_a_tie(torch):
    x = torch.full((1, 1, 2, 3), -9.0, requires_grad=True)
    out = torch.nn.functional.max_pool2d(x, 3, stride=2, padding=1)
    out.backward(torch.tensor([[[[1.0, 10.0]]]]))
    assert out.flatten().tolist() == [-9, -9]
    assert x.grad[0, 0].tolist() == [[1, 10, 0], [0, 0, 0]]


def test_resizing_by_a_factor_differs_from_resizing_to_its_rounded_size(torch):
    def resized(**how):
        ramp = torch.tensor([[[[0.0, 12.0, 24.0]]]])
        return torch.nn.functional.interpolate(ramp, **how).flatten().tolist()

    assert resized(scale_factor=(1, 1.5), mode="bilinear") == near([0, 6, 14, 22])
    assert resized(size=(1, 4), mode="bilinear") == near([0, 7.5, 16.5, 24])
    assert resized(scale_factor=(1, 2.5), mode="nearest") == [0, 0, 0, 12, 12, 24, 24]


def test_each_layer_of_a_batch_first_lstm_starts_from_its_own_state(torch):
    lstm = torch.nn.LSTM(1, 1, num_layers=2, batch_first=True)
    for parameter in lstm.parameters():  # every gate is half open, and no input gets through
        torch.nn.init.zeros_(parameter)
    cells = torch.tensor([[[4.0], [8.0], [12.0]], [[-2.0], [-4.0], [1.0]]], requires_grad=True)
    out, (hidden, last) = lstm(torch.ones(3, 2, 1), (torch.ones(2, 3, 1), cells))
    out[:, 0].sum().backward()
    top = [-2, -4, 1]
    assert last.flatten().tolist() == near([1, 2, 3, -0.5, -1, 0.25])
    assert out.flatten().tolist() == near([math.tanh(c / n) / 2 for c in top for n in (2, 4)])
    assert hidden[1].equal(out[:, 1])
    slopes = [1 / (4 * math.cosh(c / 2) ** 2) for c in top]
    assert cells.grad.flatten().tolist() == pytest.approx([0, 0, 0, *slopes], rel=1e-5)


@pytest.mark.parametrize(
    "settings, path",
    [
        ({"momentum": 0.5, "dampening": 0.75}, [4, 1]),  # the first step is not damped
        ({"weight_decay": 0.25}, [2, -2.5]),
        ({"momentum": 0.5, "nesterov": True, "weight_decay": 0.25}, [-1, -8.125]),
    ],
)
def test_the_first_steps_of_sgd(torch, settings, path):
    weight = torch.tensor(8.0, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=1, **settings)
    for expected in path:
        weight.grad = torch.tensor(4.0)
        optimizer.step()
        assert weight.item() == expected
