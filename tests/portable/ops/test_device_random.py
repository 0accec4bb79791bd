"""REFTORCH_RNG=device: the counter-based generator."""

import math

import numpy as np
import pytest

import reftorch as torch
import reftorch.nn.functional as F
from reftorch.base import dtypes
from reftorch.compute import selection, threefry
from reftorch.compute.formula import formula
from reftorch.utils.checkpoint import checkpoint

COUNT = 300_000  # enough for NumPy to work in blocks


@pytest.fixture(autouse=True)
def on_device(monkeypatch):
    monkeypatch.setenv("REFTORCH_RNG", " Device ")
    torch.manual_seed(0)


def signed(*words):
    return np.array(words, np.uint32).view(np.int32)


def test_the_published_known_answers():
    """The three of Random123 for Threefry-2x32 with 20 rounds: zeros, ones, and digits of pi."""
    columns = [
        signed(0, 0xFFFFFFFF, 0x243F6A88),
        signed(0, 0xFFFFFFFF, 0x85A308D3),
        signed(0, 0xFFFFFFFF, 0x13198A2E),
        signed(0, 0xFFFFFFFF, 0x03707344),
    ]
    backend = selection.chosen()
    operands = [backend.from_host(column, dtypes.int32) for column in columns]
    a, b = backend.run(formula(threefry.threefry), operands, dtypes.int32, dtypes.int32)
    np.testing.assert_array_equal(backend.to_host(a), signed(0x6B200159, 0x1CB996FC, 0xC4923A9C))
    np.testing.assert_array_equal(backend.to_host(b), signed(0x99BA4EFE, 0xBB002BE7, 0x483DF7A0))


def draws(device=None):
    x = torch.empty(3, 5, 70, device=device).permute(2, 0, 1)
    return [x.clone().uniform_(-3, 7), F.dropout(torch.ones_like(x), 0.3), x.clone().normal_(1, 2)]


def test_every_backend_draws_what_the_cpu_does():
    uniform, mask, normal = draws()
    torch.manual_seed(0)
    expected = draws("cpu")
    assert uniform.tolist() == expected[0].tolist() and mask.tolist() == expected[1].tolist()
    torch.testing.assert_close(normal.cpu(), expected[2])


def test_a_seed_keeps_its_numbers_whatever_the_size():
    first = torch.rand(3).tolist()
    torch.manual_seed(0)
    assert torch.rand(COUNT)[:3].tolist() == first
    assert first == [0.11668568849563599, 0.549308717250824, 0.5811771750450134]


def test_each_draw_and_each_seed_is_new_and_differs_from_the_host(monkeypatch):
    found = [torch.rand(4), torch.rand(4), torch.rand(4, generator=torch.manual_seed(1))]
    monkeypatch.setenv("REFTORCH_RNG", "host")
    found.append(torch.rand(4, generator=torch.manual_seed(0)))
    assert len({number for x in found for number in x.tolist()}) == 16


def test_a_saved_state_replays():
    torch.rand(5)
    state, first = torch.get_rng_state(), draws()
    torch.set_rng_state(state)
    assert all(torch.equal(a, b) for a, b in zip(first, draws()))


def test_a_generator_of_its_own_leaves_the_default_alone():
    state = torch.get_rng_state()
    torch.randn(5, generator=torch.Generator())
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpoint_replays_dropout(use_reentrant):
    x = torch.ones(500, requires_grad=True)
    out = checkpoint(F.dropout, x, use_reentrant=use_reentrant)
    out.sum().backward()
    assert torch.equal(x.grad, out) and set(out.tolist()) == {0, 2}


def largest_gap(values, cdf):
    """The Kolmogorov-Smirnov statistic, scaled: one true sample in 1,000 exceeds 1.95."""
    ranks = np.arange(len(values)) / len(values)
    return np.abs(cdf(np.sort(values)) - ranks).max() * math.sqrt(len(values))


def test_uniform_draws_are_uniform_and_independent():
    x, following = (torch.rand(COUNT).cpu().numpy().astype(float) for _ in range(2))
    assert x.min() >= 0 and x.max() < 1 and largest_gap(x, lambda x: x) < 1.95
    for other in (following, np.roll(x, 1), np.roll(x, threefry.COLUMNS)):
        assert abs(np.corrcoef(x, other)[0, 1]) < 4 / math.sqrt(COUNT)


def test_normal_draws_are_normal():
    x = torch.normal(3.0, 2.0, (COUNT,)).cpu().numpy().astype(float)
    cdf = np.vectorize(lambda x: (1 + math.erf((x - 3) / 2 / math.sqrt(2))) / 2)
    assert largest_gap(x, cdf) < 1.95 and 4 < np.abs((x - 3) / 2).max() < 6


@pytest.mark.parametrize("p", [0, 0.01, 0.5, 1])
def test_coins_fall_as_often_as_asked(p):
    for coins in (torch.empty(COUNT).bernoulli_(p), torch.full((COUNT,), float(p)).bernoulli()):
        assert abs(coins.sum().item() - p * COUNT) <= 4 * math.sqrt(COUNT * p * (1 - p))


def test_rounding_never_reaches_the_upper_bound():
    x = torch.rand(20_000, dtype=torch.bfloat16)
    assert x.dtype is torch.bfloat16 and x.max().item() == 1 - 2**-8


def test_float64_has_53_random_bits():
    x = torch.rand(1000, dtype=torch.float64, device="cpu").numpy() * 2**53
    assert (x == x.round()).all() and 400 < (x % 2).sum() < 600


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (257,)])
def test_a_draw_has_just_its_own_cells(shape):
    x = torch.randn(shape)
    assert x.shape == shape and x.untyped_storage().nbytes() == 4 * math.prod(shape)


def test_a_view_is_filled_and_nothing_else():
    x = torch.zeros(4, 6)
    x[1:, ::2].uniform_(1, 2)
    assert (x[1:, ::2] >= 1).all() and x.count_nonzero() == 9


@pytest.mark.parametrize("p", [1.5, math.nan, [0.5, -0.1]])
def test_a_bad_probability_is_refused(p):
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        torch.empty(2).bernoulli_(torch.tensor(p) if isinstance(p, list) else p)


def test_a_bad_setting_is_refused(monkeypatch):
    monkeypatch.setenv("REFTORCH_RNG", "gpu")
    with pytest.raises(ValueError, match="REFTORCH_RNG is 'gpu'; set it to host or device"):
        torch.rand(1)
