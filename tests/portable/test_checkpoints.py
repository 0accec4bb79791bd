"""Saving from the chosen backend, and loading on to it."""

import pytest
import torch as pytorch

import reftorch
from checkpoint_files import loaded, saved, tagged
from oracle import assert_same, sample

HERE = reftorch.get_default_device()
CPU = reftorch.device("cpu")


def tensors(torch):
    block = sample(torch, 2, 3, 4)
    typed = [sample(torch, 3, dtype=name) for name in ("bool", "int64", "float16", "bfloat16")]
    return [block, block.permute(2, 0, 1), block[1, :, 1::2], block[0].t() * 2, block[:0], *typed]


def test_pytorch_loads_what_was_on_any_device():
    assert_same(tensors(reftorch), loaded(pytorch, saved(reftorch, tensors(reftorch))), True)
    assert loaded(pytorch, saved(reftorch, HERE)).type == ("cpu" if HERE == CPU else "cuda")


def test_tensors_share_memory_on_the_device_that_they_are_loaded_to():
    ours = loaded(reftorch, saved(pytorch, tensors(pytorch)), HERE)
    assert_same(ours, tensors(pytorch), strides=True)
    assert {x.device for x in ours} == {HERE}
    ours[0].zero_()
    assert not ours[1].any() and ours[3].any()


@pytest.mark.parametrize("location", ["cpu", "cuda:3", "mps:0"])
def test_every_form_of_map_location(location):
    data, seen = tagged(saved(pytorch, pytorch.ones(2)), location), []

    def moving(storage, tag):
        seen.append((storage.device, tag))
        return storage.to(device=HERE)

    for form in (HERE, str(HERE), {location: str(HERE)}, moving):
        x = loaded(reftorch, data, form)
        assert (x.device, x.tolist()) == (HERE, [1, 1])
    assert seen == [(CPU, location)]
    assert loaded(reftorch, data, lambda storage, tag: storage).device == CPU


@pytest.mark.parametrize("map_location", [None, {}, lambda storage, tag: None])
def test_otherwise_the_saved_device_decides(map_location):
    def device_for(location):
        data = tagged(saved(pytorch, pytorch.ones(2)), location)
        return loaded(reftorch, data, map_location).device

    assert device_for("cpu") == CPU
    if HERE != CPU:
        assert device_for("cuda:0") == HERE
    for missing in ["mps"] if HERE != CPU else ["mps", "cuda:0"]:
        with pytest.raises(RuntimeError, match='map_location="cpu"'):
            device_for(missing)
