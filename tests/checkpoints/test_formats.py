"""Files travel between reftorch and PyTorch, in every format and by every route."""

import gzip
import io
import os
import pickle
import pickletools
import threading
import tracemalloc
import zipfile
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import safetensors.torch
import torch as pytorch

import reftorch
from checkpoint_files import (
    FORMATS,
    assortment,
    check_assortment,
    entries,
    loaded,
    saved,
    trained,
    zipped,
)
from oracle import assert_same, sample

FIXTURES = Path(__file__).parents[1] / "fixtures"
EACH_FORMAT = pytest.mark.parametrize("options", FORMATS.values(), ids=FORMATS)
EACH_WAY = pytest.mark.parametrize(
    ("writer", "reader"),
    [(pytorch, reftorch), (reftorch, pytorch), (reftorch, reftorch)],
    ids=["from-pytorch", "to-pytorch", "ours"],
)


@EACH_WAY
@EACH_FORMAT
@pytest.mark.parametrize("weights_only", [True, False])
def test_everything_is_kept(writer, reader, options, weights_only):
    data = saved(writer, assortment(writer), **options)
    check_assortment(reader, loaded(reader, data, weights_only=weights_only))


@pytest.mark.parametrize("name", ["pytorch-zip", "pytorch-legacy", "ours-zip", "ours-legacy"])
@pytest.mark.parametrize("mmap", [False, True])
def test_files_saved_earlier_still_open(name, mmap):
    path = FIXTURES / f"checkpoint-{name}.pt"
    before = path.read_bytes()
    check_assortment(reftorch, reftorch.load(path, mmap=mmap))
    assert path.read_bytes() == before


@EACH_FORMAT
@pytest.mark.parametrize("protocol", [1, 3, 4, 5])
def test_other_pickle_protocols(protocol, options):
    for writer in (pytorch, reftorch):
        data = saved(writer, assortment(writer), pickle_protocol=protocol, **options)
        check_assortment(reftorch, loaded(reftorch, data))
    check_assortment(pytorch, loaded(pytorch, data, weights_only=False))


@pytest.mark.parametrize("reader", [reftorch, pytorch], ids=["reftorch", "pytorch"])
def test_our_files_can_be_mapped_and_then_saved_over(tmp_path, reader):
    path = tmp_path / "a.pt"
    reftorch.save(assortment(reftorch), path)
    mapped = reader.load(path, mmap=True)
    reftorch.save("something else", path)
    assert all(x.data_ptr() % 64 == 0 for x in mapped["dtypes"])
    check_assortment(reader, mapped)


@EACH_WAY
@pytest.mark.parametrize(
    "name", ["SGD", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "Adagrad", "Adadelta", "RMSprop"]
)
def test_training_resumes_in_the_other_library(writer, reader, name):
    def start(torch, seed):
        torch.manual_seed(seed)
        model = torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 2))
        options = {"SGD": {"momentum": 0.9}, "Adam": {"amsgrad": True}}.get(name, {})
        return model, getattr(torch.optim, name)(model.parameters(), lr=0.1 / seed, **options)

    model, optimizer = start(writer, 1)
    trained(writer, model, optimizer, 2)
    states = loaded(reader, saved(writer, [model.state_dict(), optimizer.state_dict()]))
    resumed = start(reader, 2)
    for part, state in zip(resumed, states):
        part.load_state_dict(state)
    expected = start(pytorch, 1)
    trained(pytorch, *expected, 2)
    result = loaded(reftorch, saved(reader, trained(reader, *resumed, 2)))
    assert_same(result, trained(pytorch, *expected, 2))


@EACH_WAY
def test_random_streams_resume(writer, reader):
    generator = writer.Generator().manual_seed(3)
    writer.rand(2, generator=generator)
    data = saved(writer, [generator, generator.get_state()])
    with reader.serialization.safe_globals([reader.Generator]):
        whole, state = loaded(reader, data)
    expected = writer.rand(2, generator=generator).tolist()
    for resumed in (whole, reader.Generator().set_state(state)):
        assert reader.rand(2, generator=resumed).tolist() == expected


def test_pending_conjugations_are_carried_out():
    z = pytorch.tensor([1 + 2j, 3 - 4j])
    for value in (z.conj(), z.conj().imag):
        assert loaded(reftorch, saved(pytorch, value)).tolist() == value.tolist()


@EACH_WAY
def test_attributes_buffers_storages_and_histories(writer, reader):
    x = sample(writer, 2, grad=True) * 2
    x.note = [1]
    buffer = writer.nn.Buffer(writer.ones(1), persistent=False)
    values = [x, buffer, writer.ones(1).untyped_storage()]
    twin, buffer, storage = loaded(reader, saved(writer, values))
    assert (twin.note, twin.is_leaf, twin.requires_grad) == ([1], True, True)
    assert (buffer.persistent, storage.untyped().tolist()) == (False, [0, 0, 128, 63])


def test_the_version_is_saved_as_text_that_pytorch_accepts():
    assert loaded(pytorch, saved(reftorch, [reftorch.__version__])) == ["2.13.0"]
    assert loaded(reftorch, saved(pytorch, pytorch.__version__)) > "2.8"


def test_a_folder_that_was_zipped_again():
    data = zipped(entries(saved(pytorch, assortment(pytorch))), zipfile.ZIP_DEFLATED)
    check_assortment(reftorch, loaded(reftorch, data))


def test_a_file_saved_without_checksums():
    pytorch.serialization.set_crc32_options(False)
    try:
        data = saved(pytorch, assortment(pytorch))
    finally:
        pytorch.serialization.set_crc32_options(True)
    check_assortment(reftorch, loaded(reftorch, data))


def test_a_big_endian_file():
    named = entries(saved(pytorch, pytorch.zeros(2, dtype=pytorch.complex64)))
    named |= {"byteorder": b"big", "data/0": np.array([1 + 2j, 3], ">c8").tobytes()}
    assert loaded(reftorch, zipped(named)).tolist() == [1 + 2j, 3]


def test_a_file_from_python_2_with_a_part_of_a_storage():
    file = io.BytesIO(saved(reftorch, None, **FORMATS["legacy"]))
    for _ in range(3):
        list(pickletools.genops(file))
    tensor = (
        b"ctorch._utils\n_rebuild_tensor\n("
        b"(U\x07storagectorch\nByteStorage\nU\x01aU\x03cpuK\x04U\x01bK\x01K\x03\x87tQ"
        b"K\x01K\x02\x85K\x01\x85tR"
    )
    pickled = b"\x80\x02ccollections\nOrderedDict\n]](U\x02\xc3\xa9" + tensor + b"ea\x85R."
    storages = b"\x80\x02]U\x01aa." + (4).to_bytes(8, "little") + bytes([5, 6, 7, 8])
    data = file.getvalue()[: file.tell()] + pickled + storages
    expected = loaded(pytorch, data, weights_only=False)
    assert_same(loaded(reftorch, data), expected)
    assert expected["é"].tolist() == [7, 8]
    assert list(loaded(reftorch, data, encoding="bytes")) == [b"\xc3\xa9"]


def test_legacy_checkpoints_follow_one_another_in_a_stream():
    file = io.BytesIO()
    for n in (1, 2):
        pytorch.save(pytorch.ones(n), file, **FORMATS["legacy"])
    file.seek(0)
    assert [reftorch.load(file).tolist() for _ in range(2)] == [[1], [1, 1]]
    with pytest.raises(EOFError):
        reftorch.load(file)


@EACH_WAY
def test_a_checkpoint_after_other_bytes(writer, reader):
    file = io.BytesIO()
    file.write(b"preamble")
    writer.save(assortment(writer), file)
    file.seek(len(b"preamble"))
    check_assortment(reader, reader.load(file))


@EACH_FORMAT
def test_through_gzip(tmp_path, options):
    with gzip.open(tmp_path / "a.gz", "wb") as file:
        reftorch.save(assortment(reftorch), file, **options)
    with gzip.open(tmp_path / "a.gz") as file:
        check_assortment(reftorch, reftorch.load(file))


def test_through_a_named_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    writer = threading.Thread(target=reftorch.save, args=(assortment(reftorch), path), daemon=True)
    writer.start()
    check_assortment(reftorch, reftorch.load(path))
    writer.join()
    assert path.is_fifo()


def test_a_file_that_takes_a_little_at_a_time():
    class Reluctant(io.BytesIO):
        def write(self, data):
            return super().write(data[:7])

    reftorch.save(assortment(reftorch), file := Reluctant())
    check_assortment(reftorch, loaded(reftorch, file.getvalue()))


def test_another_pickle_module_is_used():
    class Pickler(pickle._Pickler):
        def save_pers(self, pid):
            used.append("save")
            super().save_pers(pid)

    class Unpickler(pickle.Unpickler):
        def load(self):
            used.append("load")
            return super().load()

    used, module = [], ModuleType("other")
    module.Pickler, module.Unpickler = Pickler, Unpickler
    data = saved(reftorch, reftorch.ones(1), pickle_module=module)
    assert loaded(reftorch, data, pickle_module=module).tolist() == [1]
    assert used == ["save", "load"]
    with pytest.raises(RuntimeError, match="weights_only"):
        loaded(reftorch, data, pickle_module=module, weights_only=True)


def test_a_safetensors_file(tmp_path):
    tensors = {str(x.dtype): x for x in assortment(pytorch)["dtypes"][:-1]}
    tensors |= {"empty": pytorch.zeros(0, 2), "scalar": pytorch.tensor(2.0)}
    safetensors.torch.save_file(tensors, path := tmp_path / "a.safetensors", {"format": "pt"})
    assert_same(reftorch.load(path), pytorch.load(path))


@EACH_FORMAT
def test_no_storage_is_held_twice(tmp_path, options):
    size, path = 32 << 20, tmp_path / "large.pt"
    large = reftorch.zeros(size, dtype=reftorch.uint8)
    tracemalloc.start()
    try:
        reftorch.save(large, path, **options)
        saving = tracemalloc.get_traced_memory()[1]
        reftorch.load(path)
        loading = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert saving < 0.2 * size and size < loading < 1.2 * size


@pytest.mark.parametrize("dtype", [reftorch.complex64, reftorch.complex128])
def test_complex_tensors_and_their_parts(dtype):
    z = reftorch.tensor([1 + 2j, 3 - 4j], dtype=dtype)
    for twin in (
        pickle.loads(pickle.dumps([z, z.imag])),
        loaded(pytorch, saved(reftorch, [z, z.imag])),
    ):
        assert [x.tolist() for x in twin] == [[1 + 2j, 3 - 4j], [2, -4]]
