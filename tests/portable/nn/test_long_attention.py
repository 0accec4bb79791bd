"""The kernel that keeps no weights, which on a CPU only long sequences get, here on short ones."""

import pytest

from oracle import agree, gradients, sample
from reftorch.compute import attention, selection
from reftorch.nn.functional import attention as functional


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    selection.chosen()  # a device's kernels read the size of a part on import, and keep it
    monkeypatch.setattr(functional, "MOST_SCORES", 0)
    monkeypatch.setattr(attention, "QUERIES_IN_A_PART", 3)


@pytest.fixture
def only_in_parts(monkeypatch):
    monkeypatch.delattr(functional, "attention_weights")


def mask_of(torch, kind, keys):
    if kind == "bool":  # the first query sees nothing
        return sample(torch, 7, keys, dtype="bool") & (torch.arange(7) > 0)[:, None]
    return sample(torch, 2, 1, 1, keys) if kind == "float" else None


@pytest.mark.parametrize("keys", [4, 9])
@pytest.mark.parametrize("kind", ["none", "causal", "bool", "float"])
def test_values_and_gradients(only_in_parts, kind, keys):
    def program(torch):
        q = sample(torch, 2, 7, 2, 4, grad=True)
        k, v = (sample(torch, 2, 2, keys, 4, grad=True, seed=seed) for seed in (1, 2))
        out = torch.nn.functional.scaled_dot_product_attention(
            q.transpose(1, 2), k, v, mask_of(torch, kind, keys), is_causal=kind == "causal"
        )
        return out.transpose(1, 2).view(2, 7, 8), gradients(torch, out, q, k, v)

    agree(program)


def test_halves_are_computed_in_float32(only_in_parts):
    def program(torch):
        q, k, v = (sample(torch, 2, 7, 4, dtype="float16", grad=True, seed=n) for n in range(3))
        out = torch.nn.functional.scaled_dot_product_attention(q * 200, k * 200, v, scale=1e-5)
        return out, gradients(torch, out, v)

    agree(program)


def test_second_derivatives_of_self_attention(only_in_parts):
    def program(torch):
        x = sample(torch, 2, 7, 4, grad=True, low=-1, high=1)
        out = torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)
        (grad,) = gradients(torch, out, x, create_graph=True)
        return grad, gradients(torch, grad, x)

    agree(program)


@pytest.mark.parametrize(
    ("query", "shared", "options"),
    [
        ((7, 4), (5,), {}),
        ((2, 7, 4), (1, 5), {"is_causal": True}),
        ((2, 3, 7, 4), (3, 5), {"scale": -0.5}),
        ((2, 6, 7, 4), (1, 2, 5), {"enable_gqa": True}),
        ((2, 3, 2, 7, 4), (3, 1, 5), {}),
    ],
)
def test_shared_keys_in_any_number_of_dimensions(only_in_parts, query, shared, options):
    def program(torch):
        q = sample(torch, *query, grad=True)
        k, v = (sample(torch, *shared, width, grad=True) for width in (4, 3))
        mask = None if options else sample(torch, *query[:-2], 1, 5)
        out = torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, **options)
        out += 1  # PyTorch doesn't save this result
        first = gradients(torch, out, q, k, v, create_graph=True)
        again = torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, **options)
        return out, out.stride(), gradients(torch, again, q, k, v), first

    agree(program)


def test_a_mask_that_learns_gets_its_gradient():
    def program(torch):
        x, mask = sample(torch, 2, 7, 4), sample(torch, 7, 7, grad=True)
        return gradients(
            torch, torch.nn.functional.scaled_dot_product_attention(x, x, x, mask), mask
        )

    agree(program)
