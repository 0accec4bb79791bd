"""The fused attention kernels against the reference. The cases share few compiled kernels."""

import numpy as np
import pytest

from reftorch.base import dtypes
from reftorch.compute import selection
from reftorch.compute.attention import Attention
from reftorch_kernels import attention
from reftorch_kernels.templates.attention_gpu import Tile
from reftorch_webgpu.driver import LLVMPIPE_ITERATIONS

WIDTH, VALUE_WIDTH = 35, 6


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def arrays(batch, queries, keys):
    """Four heads in two groups, as transposed views, with a mask that the heads share."""
    return {
        "q": floats(batch, queries, 4, WIDTH),
        "k": floats(batch, keys, 2, WIDTH),
        "v": floats(batch, keys, 2, VALUE_WIDTH),
        "mask": floats(batch, queries, 1, keys),
        "grad": floats(batch, queries, 4, VALUE_WIDTH),
    }


def results(backend, hosts, is_causal):
    *inputs, grad = (
        backend.xp.permute_dims(backend.from_host(x, dtypes.float32), (0, 2, 1, 3))
        for x in hosts.values()
    )
    operands = Attention(*inputs, 0.2, is_causal, dtypes.float32)
    out, saved = backend.attention(operands)
    assert bool(saved.size) == (backend is not selection.host())  # the reference saves nothing
    return [backend.to_host(x) for x in (out, *backend.attention_grad(operands, grad, saved))]


def check(backend, hosts, is_causal=False):
    found = results(backend, hosts, is_causal)
    for ours, right in zip(found, results(selection.host(), hosts, is_causal), strict=True):
        np.testing.assert_allclose(ours, right, rtol=1e-5, atol=1e-5)
    return found


@pytest.fixture
def fused(device_backend, monkeypatch):
    monkeypatch.setattr(attention, "FEWEST_GROUPS", 0)  # large tiles, for more than four rows
    return device_backend


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(5, 5), (64, 32), (131, 67), (33, 300), (1, 700)])
def test_any_lengths(fused, queries, keys, is_causal):
    check(fused, arrays(2, queries, keys), is_causal)


@pytest.mark.parametrize("keys", [40, 300])
@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min, -1e12])
def test_rows_that_are_masked_out_in_whole_or_in_part(fused, hidden, keys):
    hosts = arrays(1, 6, keys)
    hosts["mask"][:, 0] = hosts["mask"][:, 1, :, :-3] = hosts["mask"][:, 2, :, 3:] = hidden
    out, *_ = check(fused, hosts)
    assert out[:, :, 0].any() == np.isfinite(hidden)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", ["q", "k", "mask"])
@pytest.mark.parametrize("is_causal", [False, True])
def test_nan_and_infinity_reach_what_they_do_in_the_reference(fused, name, value, is_causal):
    hosts = arrays(1, 140, 140)
    hosts[name][0, 70, 0, 3] = hosts[name][0, 135, -1, 1] = value
    check(fused, hosts, is_causal)


def test_heads_too_wide_for_the_kernels_take_the_reference(fused):
    x = floats(1, 2, 3, 129)
    outs = []
    for backend in (fused, selection.host()):
        array = backend.from_host(x, dtypes.float32)
        operands = Attention(array, array, array, None, 0.01, True, dtypes.float32)
        out, saved = backend.attention(operands)
        assert not saved.size
        outs.append(
            [backend.to_host(y) for y in (out, *backend.attention_grad(operands, out, saved))]
        )
    np.testing.assert_allclose(*outs, rtol=1e-5, atol=1e-5)


def test_results_repeat_to_the_last_bit(fused):
    first, second = (results(fused, arrays(1, 70, 300), False) for _ in range(2))
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize("device_backend", ["webgpu"], indirect=True)
def test_a_walk_longer_than_the_device_allows(fused, monkeypatch):
    """Forward takes spans, and backward the reference. Mesa would silently cut the loops short."""
    monkeypatch.setattr(fused.device.driver, "longest_loop", LLVMPIPE_ITERATIONS)
    monkeypatch.setattr(attention, "ENOUGH_GROUPS", 1)
    check(fused, arrays(1, 5, 16_000))
    large = Tile(4, slabs=2, value_slabs=1)
    check(fused, arrays(1, 5, attention._longest_walk(fused.device, large, passes=2)))
