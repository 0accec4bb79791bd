"""uint16, uint32, uint64 and the float8 dtypes, which PyTorch stores and hardly computes in."""

import copy
import io
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch as pytorch

import reftorch
from expressions import INF, NAN, each
from oracle import agree, assert_same, both_refuse
from reftorch.compute import selection

UNSIGNED = ["uint16", "uint32", "uint64"]
FLOAT8 = ["float8_e4m3fn", "float8_e5m2"]
SHELL = UNSIGNED + FLOAT8
ORDINARY = ["bool", "uint8", "int16", "int64", "float16", "bfloat16", "float32", "complex64"]


@pytest.fixture(autouse=True)
def backend_of_the_release(monkeypatch):
    """A backend may look dtypes up in a table of its own, so it must never be given a new one."""

    def checked(method):
        def call(*args, **kwargs):
            assert not any(getattr(x, "is_shell", False) for x in args), f"{method} got {args}"
            return method(*args, **kwargs)

        return call

    for backend in {selection.host(), selection.chosen()}:
        for name in ("native", "from_host", "cast", "run", "run_uniform", "matmul"):
            monkeypatch.setitem(vars(backend), name, checked(getattr(backend, name)))


def example(torch, name):
    """With the largest numbers, whose bits are those of negative integers."""
    dtype = getattr(torch, name)
    if name in FLOAT8:
        return torch.tensor([[1, 2, -3.3, 0.01], [448, 0, 2, -0.0], [7, 5, 0.3, -20]]).to(dtype)
    top = torch.iinfo(dtype).max
    values = [[1, 2, top, 40000], [top // 2 + 1, 0, 2, top - 1], [7, 5, top // 2, 20]]
    return torch.tensor(values, dtype=dtype)


def program(expression, name):
    def run(torch):
        x = example(torch, name)
        names = {"x": x, "y": x.roll(1).clone(), "d": x.dtype, "mask": x.float() > 3}
        names |= {"torch": torch, "np": np, "F": torch.nn.functional, "inf": INF, "nan": NAN}
        torch.manual_seed(0)
        return eval(expression, {**names, "i": torch.tensor([2, 0])}), x

    return run


def every_float8(torch, name):
    return torch.arange(256).byte().view(getattr(torch, name))


def bits(x):
    return x.contiguous().view(-1).view((pytorch if type(x) is pytorch.Tensor else reftorch).uint8)


@pytest.mark.parametrize("name", SHELL)
@each("""
    torch.zeros(2, dtype=d); torch.ones(2, dtype=d); torch.full((2,), 300, dtype=d)
    torch.full((2,), -1, dtype=d); torch.empty(2, 0, dtype=d); torch.ones_like(x); x.new_ones(())
    torch.tensor([True, 5], dtype=d); torch.tensor(x); torch.tensor([], dtype=d); x.new_tensor(3)
    torch.tensor(np.array([2.5, 300.0]), dtype=d); torch.asarray([3, 4], dtype=d)
    torch.frombuffer(bytearray(range(200, 216)), dtype=d); x.float().to(d)[2, :2]
    x.t(); x[1]; x[:, 1::2]; x.t().reshape(-1); x[0].expand(2, 4); x.unbind(1); x.diagonal()
    x[i]; x[:, i]; x[i, i]; x[mask]; x.index_select(1, i); F.embedding(i, x); x.flip(0)
    x.repeat(2, 1); F.pad(x, (1, 1), value=3); torch.cat([x, y]); torch.stack([x, y], 1); x.clone()
    x.__setitem__(0, 9); x.__setitem__((1, 2), 3.5); x.__setitem__(slice(1, 3), y[0]); x.zero_()
    x[:, 1].copy_(torch.tensor([1.5, 2, 300])); x.fill_(y[0, 3]); x.long().copy_(x)
    x == y.roll(-1); x != 2; x == x[0, 2]; x.equal(y); x.equal(x.clone()); x.isnan()
    x.all(1); x.any(); x.count_nonzero(0); torch.where(mask, x, y); torch.where(mask, x, 4); x * y
    x.sum(dtype=torch.float32); x.float() * x[0, 1]; torch.mul(x, y, out=x)
    x[0, 2].item(); x.tolist(); float(x[0, 1]); bool(x[1, 1]); f"{x[0, 2]}"; repr(x); repr(x[:0])
    x.view(torch.uint8); x.view(torch.int32); x.view(torch.uint8).view(d); x.view(torch.uint16)
    x.view(torch.uint8)[0].fill_(3); x.untyped_storage().nbytes(); x.element_size()
    x.type(); x.float()[2, :2].type(x.type()); (repr(d), d.is_signed, d.is_floating_point)
    repr(x.to("meta")[1:].t()); x.to("meta").float().dtype; (x.to("meta") + 1).dtype
    torch.from_dlpack(x); torch.utils.data.default_collate([x, y]); torch.testing.assert_close(x, x)
""")
def test_all_five(expression, name):
    agree(program(expression, name))


@pytest.mark.parametrize("name", UNSIGNED)
@each("""
    x * 3; 3 * x; x.mul_(y); x & y; x | 1; x ^ 255; x / 2; x + 0.5; x < 2.5; x.sqrt(); x + x.float()
    x == -1; x == torch.iinfo(d).max; x.signbit(); x.isfinite(); x.floor(); x.sum(1); x.prod(0)
    x.cumsum(1); x.nansum(); x.sort(stable=True); x.argsort(dim=0, descending=True, stable=True)
    x.unique(return_counts=True); x[:, 2].unique_consecutive(); torch.cat([x, x.float()])
    torch.randint(0, 60000, (5,), dtype=d); x.random_(7); y[x[0, 1]]; [5, 6, 7][x[0, 1]]
    repr(torch.iinfo(d)); str(x.numpy().dtype); x.numpy().tolist(); np.from_dlpack(x).tolist()
    torch.from_numpy(x.numpy()[:, ::2]); torch.tensor(x.numpy()); torch.as_tensor(x.numpy()).long()
    torch.from_dlpack(x.numpy()); torch.tensor(x.numpy(), dtype=torch.float32)
    torch.utils.data.default_collate(list(x.numpy()))
    torch.tensor([7, torch.iinfo(d).max], dtype=d)
""")
def test_unsigned_integers(expression, name):
    agree(program(expression, name))


@pytest.mark.parametrize("name", FLOAT8)
@each("""
    x.abs(); x == 0.3; x @ y.t(); F.linear(x, y, y[:, 0]); torch.addmm(x[:, :3], x, y.t(), beta=0.3)
    x.__setitem__(i, y[0]); x.__setitem__(mask, y[mask]); x.__setitem__(0, -1e9)
    x.masked_select(mask); torch.eye(2, dtype=d); torch.tensor([1e6, -inf, nan, 0.3], dtype=d)
    repr(torch.finfo(d)); torch.nn.Linear(2, 2).to(d).weight.dtype
    torch.nn.Linear(2, 2, dtype=d, device="meta").bias.dtype
    torch.autograd.grad(x.requires_grad_().float().mul(y.float()).sum(), x)
    torch.autograd.grad(x.requires_grad_()[i, 1:].t().float().square().sum(), x)
    torch.autograd.grad((z := x.float().requires_grad_()).to(d).float().mul(0.3).sum(), z)
""")
def test_float8(expression, name):
    agree(program(expression, name))


@pytest.mark.parametrize("name", SHELL)
@each("""
    x + y; x - 1; -x; x < y; x // 2; x % 2; x << 1; x**2; x.add_(1); x.clamp(1, 2); x.maximum(y)
    x.max(); x.argmax(1); x.topk(1); x.median(1); x.mean(); x.nonzero(); x.count_nonzero()
    x.logical_not(); x.masked_fill(mask, 0); x.__setitem__(mask, 0); x.tril(); x.trace(); x.flip(1)
    x.gather(0, i.expand(2, 2)); x.take(i); x.scatter(0, i.expand(2, 2), y); x @ y[0]
    x.softmax(1); x.sum(dtype=d); x.float().sum(dtype=d); x.float().cumsum(0, dtype=d)
    x.float().softmax(0, dtype=d); x.float().mean(dtype=d); x.float().prod(dtype=d)
    x == x.long(); x * mask; torch.cat([x, x.long()]); x * x.cfloat(); x.float()[x[2]]
    F.embedding(x, x.float()); F.cross_entropy(x.float(), x[:, 1]); torch.randperm(3, dtype=d)
    torch.arange(3, dtype=d); torch.linspace(0, 3, 4, dtype=d); torch.rand(2, dtype=d); x.normal_()
    x.random_(); x.bernoulli_(); torch.full((2,), 1e30, dtype=d); torch.set_default_dtype(d)
    torch.tril_indices(2, 2, dtype=d); torch.hann_window(4, dtype=d); d.to_complex()
""")
def test_refused_for_all_five(expression, name):
    both_refuse(program(expression, name))


@pytest.mark.parametrize("name", UNSIGNED)
@each("""
    x.abs(); ~x; x @ y.t(); x.__setitem__(i, y[0]); x.masked_select(mask); x[0].index_select(0, i)
    x.div_(2); torch.eye(2, dtype=d); torch.finfo(d); x.requires_grad_()
    torch.randint(-1, 2, (2,), dtype=d); torch.tensor([-1.5], dtype=d)
    torch.tensor([2**64], dtype=d); torch.tensor([-(2**40)], dtype=d)
""")
def test_refused_for_unsigned_integers(expression, name):
    both_refuse(program(expression, name))


@pytest.mark.parametrize("name", FLOAT8)
@each("""
    x * 2; 0.5 * x; x * x[0, 1]; x / y; x * x.float(); x.sqrt(); x.sum(); x.sort(); x.unique()
    x[None] @ y.t()[None]; x.numpy(); torch.iinfo(d); torch.randint(0, 3, (2,), dtype=d)
""")
def test_refused_for_float8(expression, name):
    both_refuse(program(expression, name))


def test_a_refusal_says_how_to_go_on():
    with pytest.raises(NotImplementedError, match=r"(?s)add.*torch\.uint16.*\.long\(\)"):
        example(reftorch, "uint16") + 1


@pytest.mark.parametrize("name", SHELL)
def test_promotion(name):
    def outcome(torch, other, shapes):
        a, b = (torch.ones(s, dtype=getattr(torch, n)) for n, s in zip((name, other), shapes))
        try:
            return torch.result_type(a, b), torch.result_type(b, a)
        except RuntimeError:
            return "refused"

    for other in ORDINARY + SHELL:
        for shapes in ([(1,), (1,)], [(1,), ()], [(), (1,)], [(), ()]):
            found = [outcome(torch, other, shapes) for torch in (reftorch, pytorch)]
            assert str(found[0]) == str(found[1]), (other, shapes)


def assert_same_bits(program):
    assert bits(program(reftorch)).tolist() == bits(program(pytorch)).tolist()


@pytest.mark.parametrize("name", FLOAT8)
def test_every_float8_widens_and_keeps_its_bits_in_a_copy(name):
    agree(lambda torch: every_float8(torch, name).float().signbit())
    widened = [every_float8(torch, name).float().tolist() for torch in (reftorch, pytorch)]
    np.testing.assert_array_equal(*widened)
    assert_same_bits(lambda torch: torch.cat([every_float8(torch, name).clone()] * 2))


@pytest.mark.parametrize("name", FLOAT8)
def test_rounding_to_float8_at_and_around_every_tie(name):
    exact = (np.arange(2**16, dtype=np.uint32) << 16).view(np.float32)  # every bfloat16
    exact = exact[~np.isnan(exact)]
    with np.errstate(all="ignore"):
        values = np.concatenate([exact, *[np.nextafter(exact, end) for end in (-INF, INF)]])
    values = np.append(values, np.float32([NAN, -NAN]))
    assert_same_bits(lambda torch: torch.tensor(values).to(getattr(torch, name)))
    assert_same_bits(lambda torch: torch.tensor(values, dtype=getattr(torch, name)))


def test_a_uint64_is_rounded_once_to_a_float():
    values = [2**63 + 2**39 + step for step in (-1, 0, 1)] + [2**62 + 2**38 + 1, 2**64 - 1]
    assert_same_bits(lambda torch: torch.tensor(values, dtype=torch.uint64).float())


@pytest.mark.parametrize("other", ORDINARY + SHELL)
@pytest.mark.parametrize("name", SHELL)
@pytest.mark.filterwarnings("ignore::reftorch_kernels.fallback.FallbackWarning")
def test_conversions(name, other, monkeypatch):
    if "complex" in other:  # which devices leave to the host
        monkeypatch.setenv("REFTORCH_FALLBACK", "warn")

    def there(torch):
        x = example(torch, name)
        is_undefined = name in FLOAT8 and "uint" in other  # for negative numbers
        return (x.abs() if is_undefined else x).to(getattr(torch, other))

    def back(torch):
        values = [0, 1, 2.7, 19, 255, 30000] if "int" not in other else [0, 19, -1, -300, 2**40 + 9]
        return torch.tensor(values).to(getattr(torch, other)).to(getattr(torch, name))

    assert_same_bits(there)
    assert_same_bits(back)


def test_floats_near_the_top_of_an_unsigned_range():
    agree(lambda torch: torch.tensor([65535.9, 32768.0, -1.0]).to(torch.uint16))
    agree(lambda torch: torch.tensor([2.0**32 - 256, 2.0**31]).to(torch.uint32))
    agree(lambda torch: torch.tensor([2.0**64 - 2**40, 2.0**63, 2.0**62]).to(torch.uint64))


def test_batches_from_a_token_file(tmp_path):
    (np.arange(100) * 655).astype(np.uint16).tofile(tmp_path / "tokens")
    tokens = np.memmap(tmp_path / "tokens", np.uint16, "r")

    def run(torch):
        windows = [tokens[start : start + 8] for start in (0, 50, 92)]
        batch = next(iter(torch.utils.data.DataLoader(windows, batch_size=3)))
        table = torch.arange(65536.0)[:, None]
        sliced = torch.from_numpy(tokens)[90:].long()
        return batch, sliced, torch.nn.functional.embedding(batch.long(), table)

    agree(run)


def test_memory_is_shared_with_numpy():
    array = np.zeros(3, np.uint16)
    x = reftorch.from_numpy(array)
    x[0], x.numpy()[1], array[2] = 65535, 40000, 50000
    assert x.tolist() == array.tolist() == [65535, 40000, 50000]


def test_bounds_known_of_signed_integers_do_not_pass_an_unsigned_index():
    index = reftorch.tensor([-1, 0], dtype=reftorch.int16).view(reftorch.uint16).long()
    with pytest.raises(IndexError, match="65535"):
        reftorch.ones(3)[index]


def weights(torch):
    state = {name: example(torch, name) for name in SHELL}
    state |= {f"view of {name}": x[1:].t() for name, x in state.items()}
    state["parameter"] = torch.nn.Parameter(example(torch, "float8_e4m3fn"))
    return state | {"empty": state["uint32"].new_zeros(0), "dtype": torch.uint16}


def check_loaded(torch, loaded):
    pair = (loaded, weights(pytorch)) if torch is reftorch else (weights(reftorch), loaded)
    assert_same(*pair, strides=True)
    for name in SHELL:
        loaded[name][1, 0] = 6
        assert loaded[f"view of {name}"][0, 0].item() == 6


@pytest.mark.parametrize(
    "writer, reader, is_zip",
    [
        (pytorch, reftorch, True),
        (pytorch, reftorch, False),  # which PyTorch writes, and can't read
        (reftorch, pytorch, True),
        (reftorch, reftorch, False),
    ],
)
def test_checkpoints(writer, reader, is_zip):
    file = io.BytesIO()
    writer.save(weights(writer), file, _use_new_zipfile_serialization=is_zip)
    file.seek(0)
    check_loaded(reader, reader.load(file, map_location=reader.get_default_device()))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_and_pickles(duplicate):
    check_loaded(reftorch, duplicate(weights(reftorch)))


@pytest.mark.parametrize("mmap", [False, True])
def test_views_still_share_a_storage_when_a_checkpoint_is_saved_again(tmp_path, mmap):
    pytorch.save(weights(pytorch), tmp_path / "first")
    reftorch.save(reftorch.load(tmp_path / "first", mmap=mmap), tmp_path / "second")
    check_loaded(pytorch, pytorch.load(tmp_path / "second"))


def test_a_checkpoint_loads_onto_meta():
    file = io.BytesIO()
    pytorch.save(weights(pytorch), file)
    agree(lambda torch: repr(torch.load(io.BytesIO(file.getvalue()), map_location="meta")))


def test_safetensors():
    state = {name: example(pytorch, name) for name in SHELL}
    loaded = reftorch.load(io.BytesIO(safetensors.torch.save(state)))
    assert_same({name: loaded[name] for name in state}, state)
