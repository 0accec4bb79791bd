import copy
import gc
import pickle
import weakref
from pathlib import Path

import pytest

import reftorch
from oracle import agree, both_refuse, sample
from reftorch.operators import copying

FIXTURES = Path(__file__).parents[1] / "fixtures"
DTYPES = ["bool", "uint8", "int64", "float16", "bfloat16", "float32", "float64"]


def pickled(value):
    return pickle.loads(pickle.dumps(value))


COPIERS = pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy, pickled])


@COPIERS
def test_values_and_layouts_are_kept(copier):
    def program(torch):
        block = sample(torch, 2, 3, 4)
        views = [block.permute(2, 0, 1), block[1, :, 1::2], block[0, 2].expand(3, 4), block[:0]]
        others = [sample(torch, 3, 2).t() * 2, torch.tensor(1.5), torch.zeros(0, 2)]
        typed = [sample(torch, 3, dtype=dtype) for dtype in DTYPES]
        copies = [copier(x) for x in views + others + typed]
        return copies, [x.storage_offset() for x in copies]

    agree(program, strides=True)


@COPIERS
def test_what_a_copy_of_a_leaf_keeps_and_shares(copier):
    def program(torch):
        x = sample(torch, 3, grad=True)
        x.note = [1]
        (x * x).sum().backward()
        twin = copier(x)
        kept = None if twin.grad is None else twin.grad.clone()
        (twin * 3).sum().backward()
        twin.data.add_(1)
        twin.note.append(2)
        return x, x.grad, x.note, twin, twin.grad, twin.note, kept

    agree(program)


@COPIERS
def test_a_parameter_stays_one(copier):
    def program(torch):
        twin = copier(torch.nn.Parameter(sample(torch, 2, 3).t(), requires_grad=False))
        return twin, type(twin) is torch.nn.Parameter

    agree(program, strides=True)


@pytest.mark.parametrize("copier", [copy.deepcopy, pickled])
def test_tensors_go_on_sharing_a_storage(copier):
    base = reftorch.zeros(2, 2)
    whole, row, again = copier([base, base[1], base])
    row.add_(1)
    assert whole is again and whole.device == base.device
    assert (whole.tolist(), base.tolist()) == ([[0, 0], [1, 1]], [[0, 0], [0, 0]])


def test_history_is_dropped_or_refused():
    agree(lambda torch: pickled(sample(torch, 2, grad=True) * 2).is_leaf)
    both_refuse(lambda torch: copy.deepcopy(sample(torch, 2, grad=True) * 2))


def test_a_copied_optimizer_serves_the_copied_parameters():
    def program(torch):
        param = sample(torch, 3, grad=True)
        optimizer = torch.optim.Adam([param], lr=0.1)
        param.grad = sample(torch, 3, seed=1)
        optimizer.step()
        twin, twin_optimizer = copy.deepcopy((param, optimizer))
        twin_optimizer.step()
        return param, twin, twin_optimizer.state_dict()

    agree(program)


def test_copying_keeps_no_memory_alive():
    x = reftorch.zeros(3, device="cpu")
    copy.deepcopy(x), pickled(x)
    memory = weakref.ref(x._storage.array)
    del x
    gc.collect()
    assert memory() is None


def test_the_first_format_still_opens():
    saved = pickle.loads((FIXTURES / "tensors-format-1.pickle").read_bytes())
    for name in DTYPES:
        assert (saved[name].tolist(), saved[name].dtype) == ([0, 1, 1], getattr(reftorch, name))
    weight = saved["weight"]
    assert type(weight) is reftorch.nn.Parameter and weight.requires_grad and weight.note == "kept"
    assert (weight.tolist(), weight.stride()) == ([[0, 3], [1, 4], [2, 5]], (1, 3))
    saved["row"].zero_()
    assert weight.tolist() == [[0, 0], [1, 0], [2, 0]]
    assert saved["from a device"].device == reftorch.get_default_device()
    assert weight.device.type == "cpu"


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(copying, "FORMAT", copying.FORMAT + 1)
        data = pickle.dumps(reftorch.ones(2))
    with pytest.raises(RuntimeError, match="upgrade"):
        pickle.loads(data)


def test_a_copied_model_starts_without_gradients():
    def program(torch):
        model = torch.nn.Linear(2, 1)
        model(torch.ones(2)).backward()
        return [parameter.grad for parameter in copy.deepcopy(model).parameters()]

    agree(program)
