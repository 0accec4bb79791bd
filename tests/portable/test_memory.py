"""One run of bytes under several names: `view(dtype)`, storages, buffers and `asarray`."""

import array

import numpy as np
import pytest

import reftorch
from oracle import agree, both_refuse, sample


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64", "float32"])
def test_a_view_as_another_dtype_shares_the_bytes(dtype):
    def program(torch):
        x = sample(torch, 3, 6)
        view = x[1:, 2:].view(getattr(torch, dtype))
        before = view.clone()
        x[2] = 0.5
        view[0] = 0
        return before, view, x, view.view(dtype=torch.float32), view.storage_offset()

    agree(program, strides=True)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves_have_two_bytes_on_every_backend(dtype):
    def program(torch):
        x = sample(torch, 4, dtype=dtype)
        x.view(torch.int16)[0] = 0x4000
        return x, x.view(torch.uint8), x.untyped_storage().nbytes()

    agree(program)


@pytest.mark.parametrize(
    "text",
    [
        "x.t().view(torch.int16)",
        "x[0, 0].view(torch.int16)",
        "x.view(torch.int64)",
        "x[:, :2].view(torch.int64)",
        "x.view(-1)[1:5].view(torch.int64)",
        "x.untyped_storage()[24]",
        "x.untyped_storage()[::2]",
        "x.untyped_storage().copy_(torch.UntypedStorage(4))",
        "torch.frombuffer([1], dtype=torch.uint8)",
        "torch.frombuffer(bytearray(), dtype=torch.uint8)",
        "torch.frombuffer(bytearray(5), dtype=torch.int16)",
        "torch.frombuffer(bytearray(5), dtype=torch.int16, count=3)",
        "torch.frombuffer(bytearray(5), dtype=torch.int16, count=0)",
        "torch.frombuffer(bytearray(4), dtype=torch.int16, offset=4)",
        "torch.asarray([1], copy=False)",
        "torch.asarray(x, dtype=torch.int32, copy=False)",
    ],
)
def test_misuse_is_refused(text):
    both_refuse(lambda torch: eval(text, {"torch": torch, "x": sample(torch, 2, 3)}))


def test_a_storage_is_all_of_a_tensors_memory():
    def program(torch):
        x = sample(torch, 2, 3).t() * 2
        storage = x[1].untyped_storage()
        kept = storage.clone()
        seen = [len(storage), storage[3], storage.tolist(), storage.data_ptr() == x.data_ptr()]
        storage.fill_(0)
        storage[3] = 64
        changed = x.clone()
        storage.copy_(kept)
        return seen, changed, x, repr(storage.cpu()[2:4]), x.layout is torch.strided

    agree(program)


@pytest.mark.parametrize("shared", [False, True])
def test_writes_reach_a_mapped_file_only_if_it_is_shared(tmp_path, shared):
    def program(torch):
        path = tmp_path / torch.__name__
        path.write_bytes(bytes(range(10)))
        storage = torch.UntypedStorage.from_file(str(path), shared, 9)
        values = torch.asarray(storage[1:5], dtype=torch.uint8).view(torch.int16)
        values += 1
        return values, storage.tolist(), path.read_bytes()

    agree(program)
    both_refuse(lambda torch: torch.UntypedStorage.from_file(__file__, False, 10**6))


def test_buffers_and_arrays_are_shared():
    def program(torch):
        numbers, block = array.array("h", [1, 2, 3, 4]), np.zeros((2, 2))
        torch.frombuffer(numbers, dtype=torch.int16, offset=2, count=2).mul_(10)
        torch.asarray(numbers, dtype=torch.int16).add_(1)
        torch.asarray(block.T)[0, 1] = 5
        torch.asarray(block, copy=True).add_(1)
        others = [torch.asarray(x) for x in (bytearray(8), np.float64(2), [[1, 2]], 0.5)]
        return numbers.tolist(), block.tolist(), others, torch.asarray(block, dtype=torch.int8)

    agree(program)


def test_a_read_only_buffer_is_left_alone():
    data = bytes([1, 2])
    assert reftorch.frombuffer(data, dtype=reftorch.uint8).add_(1).tolist() == [2, 3]
    assert list(data) == [1, 2]


@pytest.mark.filterwarnings("ignore:torch.asarray")
def test_asarray_keeps_a_history_unless_told_not_to():
    def program(torch):
        x = sample(torch, 2, grad=True)
        torch.asarray(x, copy=True).sum().backward()
        return x.grad, torch.asarray(x) is x, torch.asarray(x * 2, requires_grad=False)

    agree(program)


@pytest.mark.filterwarnings("ignore:__array_wrap__")
@pytest.mark.parametrize(
    "text",
    ["np.exp(x)", "np.sqrt(x[0, 0].abs())", "np.isnan(x)", "np.transpose(x, (1, 0))"],
)
def test_numpys_functions_give_tensors_back(text):
    agree(lambda torch: eval(text, {"np": np, "x": sample(torch, 2, 3)}))


def test_a_read_only_array_is_copied_when_it_is_first_written():
    (array := np.zeros(3, np.int32)).flags.writeable = False
    x = reftorch.from_numpy(array)
    tail = x[1:]
    assert x.data_ptr() == array.ctypes.data
    x.view(reftorch.uint8)[4] = 7
    assert (tail.tolist(), array.tolist()) == ([7, 0], [0, 0, 0])


def test_a_bare_capsule_shares_memory():
    def program(torch):
        x = sample(torch, 2, 3).cpu()
        twin = torch.from_dlpack(torch.utils.dlpack.to_dlpack(x.t()))
        return twin.add_(1), x, x.nbytes, x.itemsize

    agree(program, strides=True)
