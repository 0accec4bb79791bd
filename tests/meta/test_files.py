"""Checkpoints that hold meta tensors, and loading others on to the meta device."""

import io
import json
import tracemalloc

import pytest
import torch as pytorch

import reftorch
from meta_oracle import agree_without_values, described, run_on_meta
from reftorch.serialization import rebuilding

CONTENTS = """x.note = 1; {
    "noted": x, "view": square.mT[1:], "empty": index[:0], "leaf": scalar.requires_grad_(),
    "parameter": nn.Parameter(images.bfloat16()), "real": torch.ones(2, device="cpu"),
}"""


def saved(torch, value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    file.seek(0)
    return file


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize(
    "writer, reader", [(reftorch, reftorch), (reftorch, pytorch), (pytorch, reftorch)]
)
def test_meta_tensors_travel_both_ways(writer, reader, weights_only, is_zip):
    expected = pytorch.load(saved(pytorch, run_on_meta(pytorch, CONTENTS)))
    file = saved(writer, run_on_meta(writer, CONTENTS), _use_new_zipfile_serialization=is_zip)
    loaded = reader.load(file, map_location="cpu", weights_only=weights_only)
    assert described(reader, loaded) == described(pytorch, expected)
    assert loaded["noted"].note == 1


@pytest.mark.parametrize("writer, reader", [(reftorch, pytorch), (pytorch, reftorch)])
def test_a_whole_meta_model_travels(writer, reader):
    model = reader.load(saved(writer, writer.nn.Linear(3, 2, device="meta")), weights_only=False)
    assert model(reader.empty(4, 3, device="meta")).shape == (4, 2)


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("map_location", ["meta", {"cpu": "meta"}])
def test_map_location(map_location, is_zip):
    def program(torch):
        x = torch.ones(4, 3)
        value = [x, x.T[1:], torch.nn.Parameter(x.half())]
        return torch.load(saved(torch, value, _use_new_zipfile_serialization=is_zip), map_location)

    agree_without_values(program)


def as_safetensors(count):
    entry = {"dtype": "F32", "shape": [count], "data_offsets": [0, 4 * count]}
    header = json.dumps({"x": entry}).encode()
    return len(header).to_bytes(8, "little") + header + bytes(4 * count)


def as_checkpoint(count):
    return saved(reftorch, {"x": reftorch.zeros(count)}).getvalue()


@pytest.mark.parametrize("encode", [as_checkpoint, as_safetensors])
def test_loading_on_to_meta_reads_no_values(encode, tmp_path):
    count, path = 10**6, tmp_path / "weights"
    path.write_bytes(encode(count))
    tracemalloc.start()
    try:
        x = reftorch.load(path, map_location="meta")["x"]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert x.is_meta and x.shape == (count,)
    assert peak < count


@pytest.mark.parametrize("encode", [as_checkpoint, as_safetensors])
def test_a_truncated_file_is_still_refused(encode):
    with pytest.raises(RuntimeError, match="truncated"):
        reftorch.load(io.BytesIO(encode(100)[:-30]), map_location="meta")


@pytest.mark.parametrize(
    "dtype, shape, strides",
    [
        ("float32", (2,), (1,)),
        (reftorch.float32, (-2,), (1,)),
        (reftorch.float32, (2, 3), (1,)),
        (reftorch.float32, (2**40,), (2**40,)),
    ],
)
def test_an_impossible_meta_tensor_is_refused(dtype, shape, strides):
    class Impossible:
        def __reduce__(self):
            return rebuilding.meta_tensor, (dtype, shape, strides, False)

    with pytest.raises(RuntimeError, match="damaged"):
        reftorch.load(saved(reftorch, Impossible()))
