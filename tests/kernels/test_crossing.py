"""Tensors and their gradients move between any two backends with `.to()`."""

import itertools

import pytest

import reftorch as torch

DEVICES = ("cpu", "strict", "opencl", "webgpu")
VALUES = {
    torch.bool: [True, False, True],
    torch.uint8: [0, 200, 255],
    torch.int8: [-128, -1, 127],
    torch.int16: [-32768, -1, 32767],
    torch.int32: [-(2**31), -1, 2**31 - 1],
    torch.int64: [-(2**63), 2**32 + 1, 2**63 - 1],
    torch.float16: [-65504.0, 2.0**-24, float("inf")],
    torch.bfloat16: [-(2.0**127), 1.0078125, float("inf")],
    torch.float32: [-(2.0**127), 1 + 2.0**-23, float("inf")],
    torch.float64: [-1e300, 1 + 2.0**-52, float("inf")],
}

pytestmark = pytest.mark.parametrize(("source", "target"), [*itertools.permutations(DEVICES, 2)])


def test_every_dtype_arrives_unchanged(source, target):
    for dtype, values in VALUES.items():
        moved = torch.tensor(values, dtype=dtype, device=source).to(target)
        assert (moved.device.type, moved.dtype, moved.tolist()) == (target, dtype, values)


def test_views_and_odd_shapes_arrive(source, target):
    x = torch.tensor([[1.0, 2, 3], [4, 5, 6]], device=source)
    assert x.T[1:].to(target).tolist() == [[2, 5], [3, 6]]
    assert x[1, 2].to(target).item() == 6
    assert x[:0].to(target).shape == (0, 3)


def test_the_copy_has_memory_of_its_own(source, target):
    x = torch.tensor([1.0, 2], device=source)
    moved = x.to(target)
    x += 10
    moved *= 2
    assert (x.tolist(), moved.tolist()) == ([11, 12], [2, 4])


def test_gradients_come_back(source, target):
    x = torch.tensor([1.0, 2, 3], device=source, requires_grad=True)
    weight = torch.tensor([4.0, 5, 6], device=target, requires_grad=True)
    ((x * x).to(target) * weight).to(source).sum().backward()
    assert (x.grad.device.type, x.grad.tolist()) == (source, [8, 20, 36])
    assert (weight.grad.device.type, weight.grad.tolist()) == (target, [1, 4, 9])
