"""What a call remembers for the next must not change what that one does."""

import numpy as np
import pytest

import reftorch as torch
from oracle import agree, sample


class Loud(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return "overridden"


def test_a_subclass_is_asked_after_plain_calls_of_the_same_length():
    x = torch.ones(2)
    for _ in range(2):
        assert torch.cat([x, x]).shape == (4,) and torch.add(x, other=x).shape == (2,)
        loud = x.as_subclass(Loud)
        assert torch.cat([x, loud]) == torch.add(x, other=loud) == "overridden"


def test_numbers_in_a_sequence_are_converted_after_plain_ones():
    x = torch.ones(2, 3)
    for dims in [(0, 1), (0, 1), (np.int64(0), 1), (torch.tensor(0), 1), [0, 1]]:
        assert x.sum(dims) == x.sum(dim=dims) == 6
    with pytest.raises(TypeError):
        x.sum((0.0, 1))


def test_a_keyword_is_not_taken_for_another_of_the_same_type():
    x = torch.arange(4.0)
    for _ in range(2):
        assert x.clamp(min=2.0).tolist() == [2, 2, 2, 3]
        assert x.clamp(max=2.0).tolist() == [0, 1, 2, 2]
        assert torch.neg(x, out=(out := torch.zeros(4))) is out and out[3] == -3


def test_promotion_follows_the_default_dtype():
    x = torch.arange(3)
    assert (x / 2).dtype is torch.float32
    torch.set_default_dtype(torch.float64)
    try:
        assert (x / 2).dtype is torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_views_of_one_layout_at_several_offsets():
    def program(t):
        views = []
        for block in sample(t, 3, 4, 4):
            views += [
                block[1],
                block.t()[1:3],
                block.diagonal(1),
                block.view(2, 8),
                *block.split(3),
            ]
            views += [block.as_strided((2,), (2,), 5), *block.unbind(1)]
        return views, [view.storage_offset() for view in views]

    agree(program, strides=True)
