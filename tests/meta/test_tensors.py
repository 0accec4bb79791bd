"""Operators on the meta device, beside PyTorch's."""

import copy
import pickle
import tracemalloc

import pytest
import torch as pytorch

import reftorch
from meta_oracle import agree_without_values, described, run_on_meta
from oracle import both_refuse
from reftorch.base import dtypes
from reftorch.compute import selection

OPERATORS = """
torch.zeros(2, 0, 3), torch.full((2,), 7), torch.eye(3), torch.arange(5), torch.tensor([[1.5]])
x + index[:, None], x > 0, 2 ** x, x.erf(), x.where(x > 0, 1), x.half() * 2, index / 2
x.sum(), x.mean(0), x.var(1, keepdim=True), x.max(1), x.argmin(), x.any(0), x.logsumexp(1)
x.softmax(0), x.cumsum(0), x.cumprod(1), x.flip(0), F.layer_norm(x, (3,))
x.T, x[1:, ::2], x.view(2, 6), x.T.reshape(-1), x[None].expand(5, 4, 3), x.T.clone()
x[1:] = 1; x.T.mul_(2); x
torch.cat([x, x], -1), torch.stack([x, x], -1), x.repeat(2, 1), x.tril()
x @ x.T, square @ x.T, x @ x[0], x[0] @ square, torch.einsum("bij,kj->bik", square, x)
F.conv2d(images, torch.empty(6, 2, 3, 3), stride=2, padding=1, groups=2)
F.conv_transpose2d(images, torch.empty(4, 5, 3, 3), stride=2)
F.max_pool2d(images, 2, return_indices=True), F.avg_pool2d(images, 3), F.unfold(images, 2)
torch.complex(x, x).abs(), torch.view_as_real(x.cfloat()), x.cdouble().exp().real
torch.fft.fft2(square), torch.fft.rfft(x), torch.fft.irfft(x, 7)
linalg.qr(x), linalg.qr(x, "complete"), linalg.eigh(square), linalg.slogdet(square)
linalg.inv(square), linalg.cholesky(square), linalg.solve(square, square[0])
[y.shape for y in (*linalg.svd(x), *linalg.svd(x.T, full_matrices=False), linalg.svdvals(x))]
x[index], x.index_select(1, index), x.gather(1, index[:, None]), F.one_hot(index, 5)
x[index] = 0; x.index_add(0, index, x), x.scatter(1, index[:, None], 1.0)
x[x > 0] = 0; x
x[:, x[0] > 0] = scalar; x[index > 0, index] = 1; x
x[index > 0] = square[0, 0]; x[index > 0] = square[0]; x[x > 0] = square[:, 0, 0]; x
x.index_put((x > 0,), scalar, accumulate=True), x.masked_scatter(x > 0, square)
x.masked_fill(x > 0, scalar), x.cfloat().masked_fill(x > 0, scalar.cfloat())
x.index_fill(0, index, scalar.cfloat())
torch.isin(x, square), torch.isin(index, 2), x.histc(), x.histc(4, 0, 1)
[x.scatter_reduce(0, x.long(), x, how) for how in ("sum", "mean", "prod", "amax")]
[x.scatter_reduce(0, x.long(), x, how, include_self=False) for how in ("mean", "prod", "amin")]
[torch.tril_indices(n, 4, offset) for n in (0, 2, 6) for offset in range(-7, 6)]
[torch.triu_indices(n, 4, offset) for n in (0, 2, 6) for offset in range(-7, 6)]
index.gcd(index), index.lcm(index), x.repeat_interleave(index, 0, output_size=7)
torch.arange(1, 2, 0.3), torch.linspace(scalar, 1, 5), torch.logspace(0, 1, 5)
torch.hann_window(5), torch.hamming_window(1), torch.fft.fftfreq(5), torch.fft.rfftfreq(5)
repr(x.untyped_storage())
x.sort(0), x.topk(2)
index // index, index % index
x.view(torch.int32) + 1, x.view(torch.uint8).zero_()
torch.rand(2, 3), torch.randn_like(x.T), torch.randint(5, (3,)), F.dropout(x)
x.bernoulli(), x.multinomial(2), torch.normal(x, x)
F.binary_cross_entropy(x, x), F.cross_entropy(x, index)
"""


@pytest.mark.parametrize("code", OPERATORS.strip().splitlines())
def test_results_have_pytorchs_shapes_dtypes_and_strides(code):
    agree_without_values(lambda torch: run_on_meta(torch, code))


@pytest.mark.parametrize("dtype", dtypes.BY_NAME)
def test_every_dtype_computes_and_prints(dtype):
    code = f"y = x.to(torch.{dtype}); y * y, y.sum(0), y.cumsum(0), y == y, y.cdouble(), repr(y)"
    agree_without_values(lambda torch: run_on_meta(torch, code))


@pytest.mark.parametrize(
    "code",
    [
        *("scalar.item()", "bool(scalar)", "float(scalar)", "x.tolist()", "x.numpy()", "x.cpu()"),
        *("x[:0].cpu()", "x.nonzero()", "x[x > 0]", "x.unique()", "x.equal(x)", "f'{scalar:.2f}'"),
        *("x + x.T", "x @ x", "x.view(5)", "x.sum(2)", "x[4]", "x.T.view(-1)"),
        "x.repeat_interleave(index, 0)",
    ],
)
def test_reads_and_wrong_shapes_are_refused(code):
    both_refuse(lambda torch: run_on_meta(torch, code))


def test_a_refused_read_says_why():
    with pytest.raises(RuntimeError, match=r"item: .*meta tensor has only a shape"):
        run_on_meta(reftorch, "scalar.item()")


@pytest.mark.parametrize(
    "tensor",
    [
        *("x", "scalar", "x[0, :0]", "index[:0]", "nn.Parameter(x)", "x.requires_grad_() * 2"),
        "torch.empty(1000, 2000, 3000, dtype=torch.float64, requires_grad=True).exp()",
    ],
)
def test_printing(tensor):
    agree_without_values(lambda torch: run_on_meta(torch, f"y = {tensor}; repr(y), f'{{y}}'"))


@pytest.mark.parametrize(
    "code",
    [
        "torch.empty(n, n).T.contiguous().exp_().tril().cumsum(0) @ torch.ones(n, n)",
        "F.max_pool2d(F.conv2d(torch.empty(1, 1, n, n), torch.empty(1, 1, 3, 3)), 2)",
        "y = torch.zeros(n, n, requires_grad=True); y[1:].softmax(0).sum().backward(); y.grad",
        *("torch.arange(n)", "torch.linspace(0, 1, n)", "torch.eye(n)", "torch.randperm(n)"),
        *("torch.logspace(0, 1, n)", "torch.hann_window(n)", "torch.tril_indices(n, n)"),
        *("torch.fft.fftfreq(n)", "torch.fft.rfftfreq(2 * n)"),
        *("torch.rand(n)", "torch.randn(n)", "torch.randint(5, (n,))", "F.dropout(torch.ones(n))"),
    ],
)
def test_memory_does_not_grow_with_the_size(code):
    n = 10**6
    tracemalloc.start()
    try:
        result = run_on_meta(reftorch, f"n = {n}; {code}")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.is_meta and result.numel() >= n
    assert peak < n


def test_draws_leave_the_random_stream_alone():
    def program(torch):
        before = torch.get_rng_state().tolist()
        run_on_meta(torch, "torch.randn(20), F.dropout(x), nn.Linear(3, 4)")
        return torch.get_rng_state().tolist() == before

    agree_without_values(program)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies(clone):
    code = "x.T, index, nn.Parameter(square.half()), scalar.requires_grad_()"
    theirs = described(pytorch, clone(run_on_meta(pytorch, code)))
    assert described(reftorch, clone(run_on_meta(reftorch, code))) == theirs


def test_the_device_has_no_index():
    def program(torch):
        x = torch.empty(2, device="meta:1") + torch.ones(2).to("meta")
        return str(x.device), x.device == torch.device("meta"), x.is_cuda, torch.ones(1).is_meta

    agree_without_values(program)


def test_set_default_device():
    def program(torch):
        torch.set_default_device("meta")
        try:
            return torch.ones(2), torch.ones(2, device="cpu"), str(torch.get_default_device())
        finally:
            torch.set_default_device(None)

    agree_without_values(program)


def test_it_is_never_the_accelerator(monkeypatch):
    assert "meta" not in [*selection.installed(), *selection.auto_candidates()]
    monkeypatch.setenv("REFTORCH_BACKEND", "meta")
    with pytest.raises(RuntimeError, match="set_default_device"):
        selection._resolved_setting.__wrapped__()
