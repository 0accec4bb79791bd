"""Checking an index mostly needs no download, since its bounds are known on the host."""

import numpy as np
import pytest

import reftorch as torch
from reftorch.nn import functional as F

INDICES = [
    "torch.tensor([2, 0, 1])",
    "torch.as_tensor(np.array([2, 0, 1], np.int32)).long()",
    "torch.arange(3)",
    "torch.arange(3).flip(0).clone()",
    "torch.tensor([[2, 0, 1], [1, 1, 1]])[0]",
    "torch.randint(3, (3,))",
    "torch.randperm(3)",
    "torch.ones(3, 3).argmax(1)",
]
USES = [
    "x[index]",
    "F.embedding(index, x)",
    "x.gather(1, index[None])",
    "F.cross_entropy(x, index)",
]


def downloads(tally, use, index):
    x, count = torch.ones(3, 3, requires_grad=True), []
    tally.backend.device.driver.download = lambda *args: count.append(args[-1].fill(0))
    eval(use, {"F": F, "x": x, "index": index}).sum().backward()
    return len(count)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("index", INDICES)
def test_an_index_with_known_bounds_is_not_read(tally, index, use):
    assert downloads(tally, use, eval(index, {"torch": torch, "np": np})) == 0


def test_ignored_labels_are_not_read(tally):
    assert downloads(tally, "F.cross_entropy(x, index)", torch.tensor([2, -100, 0])) == 0


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    "write", ["index.add_(1)", "index[1:].mul_(2)", "index.data.copy_(index * 2)"]
)
def test_an_index_is_read_after_a_write(tally, write, use):
    index = torch.arange(3)
    eval(write)
    assert downloads(tally, use, index) > 0
