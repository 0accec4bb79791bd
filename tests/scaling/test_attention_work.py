"""What attention asks of a device."""

import pytest

import reftorch as torch
from reftorch.nn import functional as F

on_a_gpu = pytest.mark.parametrize("tally", ["gpu"], indirect=True)


def layer(tally, length, dtype=torch.float32, heads=4, width=64, **options):
    """Forward and backward, from one projection to the joined heads."""
    x = torch.empty(4, length, 3 * heads * width, dtype=dtype, requires_grad=True)
    tally.launches.clear()
    q, k, v = (part.unflatten(2, (heads, width)).transpose(1, 2) for part in x.chunk(3, 2))
    out = F.scaled_dot_product_attention(q, k, v, **options).transpose(1, 2).flatten(2)
    torch.autograd.grad(out, x, out.detach())


@on_a_gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("length", [16, 1024])
@pytest.mark.parametrize("masked", [False, True])
def test_a_layer_takes_few_launches_and_no_upload(tally, length, dtype, masked):
    mask = torch.empty(4, 1, 1, length, dtype=torch.bool) if masked else None
    tally.backend.device.driver.upload = None
    layer(tally, length, dtype, attn_mask=mask, is_causal=not masked)
    # One forward and three backward. Three undo `chunk`, and `autograd.grad` copies its result.
    assert len(tally.launches) <= 8


@pytest.mark.parametrize("tally", ["cpu"], indirect=True)
def test_a_cpu_fuses_long_sequences(tally):
    layer(tally, 1024, is_causal=True)
    assert len(tally.launches) <= 8


@on_a_gpu
def test_a_new_length_or_scale_compiles_nothing(tally):
    assert tally.compiled_by(layer, tally, 100) >= 4
    for n in (5, 777):
        assert tally.compiled_by(lambda n=n: layer(tally, n, scale=n, is_causal=n > 99)) == 0


def test_memory_grows_with_the_length_and_not_its_square(tally):
    def peak(length):
        tally.backend.reset_peak()
        before = tally.backend.memory()[0]
        layer(tally, length, heads=1, width=8)
        return tally.backend.memory()[1] - before

    assert 0 < peak(8192) < 8.5 * peak(1024)


@on_a_gpu
def test_one_query_spreads_over_a_long_cache(tally):
    query, cache = torch.empty(1, 32, 1, 16), torch.empty(1, 8, 16384, 16)
    tally.launches.clear()
    F.scaled_dot_product_attention(query, cache, cache, enable_gqa=True)
    (groups, size), _ = tally.launches
    assert groups * size >= 100_000


@on_a_gpu
def test_multihead_attention_without_weights_is_fused(tally):
    attend, x = torch.nn.MultiheadAttention(16, 2), torch.empty(40, 3, 16)
    attend(x, x, x, need_weights=False)[0].sum().backward()
    assert sum("run_gpu_attention" in source for source in tally.sources) == 3


@on_a_gpu
def test_the_kernels_keep_within_webgpus_default_limits(tally, monkeypatch):
    kernels, shared = [], {}
    dialect = tally.backend.device.driver.dialect
    declare = dialect.scratch

    def scratch(code, name, dtype, size, **options):
        shared[code] = shared.get(code, 0) + size * dtype.itemsize
        declare(code, name, dtype, size, **options)

    monkeypatch.setattr(dialect, "scratch", scratch)
    tally.backend.device.driver.compile = kernels.append
    layer(tally, 256, width=128, attn_mask=torch.empty(256, 256))
    assert len(shared) == 3 and max(shared.values()) <= 16 * 2**10
    assert max(code.group_size for code in kernels) <= 256
    assert max(sum(p.is_array for p in code.parameters) for code in kernels) <= 8
