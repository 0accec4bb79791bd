"""Odd shapes, repeated indices, shared memory and long graphs."""

import io

import pytest


def test_a_running_product_has_a_gradient_wherever_its_zeros_are(torch):
    x = torch.tensor([[0.0, 2.0, 3.0], [2.0, 3.0, 0.0], [0.0, 2.0, 0.0]], requires_grad=True)
    x.cumprod(1).backward(torch.tensor([1.0, 10.0, 100.0]).expand(3, 3))
    assert x.grad.tolist() == [[621, 0, 0], [31, 20, 600], [21, 0, 0]]


def test_a_product_of_no_terms_is_zero(torch):
    wide, tall = torch.ones(3, 0, requires_grad=True), torch.ones(0, 2)
    out = wide @ tall
    out.sum().backward()
    assert out.tolist() == [[0, 0]] * 3
    assert wide.grad.shape == (3, 0)
    assert torch.addmm(torch.ones(3, 2), wide, tall, beta=4).tolist() == [[4, 4]] * 3
    assert (tall @ torch.ones(2)).shape == (0,)


def test_reducing_no_rows_gives_the_neutral_value(torch):
    x = torch.ones(0, 2)
    assert (x.sum(0).tolist(), x.prod(0).tolist()) == ([0, 0], [1, 1])
    assert x.mean(0).isnan().tolist() == [True, True]


def test_negative_dims_count_the_dimensions_of_size_one(torch):
    x = torch.tensor([1.0, 2.0, 10.0, 20.0]).reshape(1, 2, 1, 2, 1)
    sums = {dim: x.sum(dim) for dim in range(-5, 0)}
    assert (sums[-4].shape, sums[-4].flatten().tolist()) == ((1, 1, 2, 1), [11, 22])
    assert (sums[-2].shape, sums[-2].flatten().tolist()) == ((1, 2, 1, 1), [3, 30])
    for dim in (-5, -3, -1):
        assert sums[dim].equal(x.squeeze(dim))


def test_an_operand_may_share_all_of_the_written_memory_but_not_some(torch):
    x = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    row = x.view(4)
    for destination, source in ((x, x.t()), (row[1:], row[:-1]), (x[0].expand(3, 2), 1)):
        with pytest.raises(RuntimeError, match="single memory location"):
            destination.mul_(source)
    x *= x
    assert x.tolist() == [[1, 4], [9, 16]]


def test_a_repeated_index_adds_up_except_in_plus_equals(torch):
    index, values = torch.tensor([2, 0, 2]), torch.tensor([1.0, 10.0, 100.0])
    for read in (lambda x: x[index], lambda x: x.gather(0, index)):
        x = torch.zeros(3, requires_grad=True)
        read(x).backward(values)
        assert x.grad.tolist() == [10, 0, 101]
    x = torch.zeros(3)
    assert x.index_add(0, index, values).tolist() == [10, 0, 101]
    assert x.index_put((index,), values, accumulate=True).tolist() == [10, 0, 101]
    x[index] += 5
    assert x.tolist() == [5, 0, 5]


def test_backward_takes_a_long_chain_and_visits_each_node_once(torch):
    x = torch.tensor(0.5, requires_grad=True)
    y = x
    for _ in range(80):  # there are 2 ** 80 paths through these
        y = (y + y) * 0.5
    for _ in range(5000):
        y = y + x
    y.backward()
    assert (y.item(), x.grad.item()) == (2500.5, 5001)


def test_a_checkpoint_keeps_strides(torch):
    x, file = torch.arange(6.0).reshape(2, 3), io.BytesIO()
    views = [x.t(), x[:, ::2], x[1].expand(2, 3)]
    torch.save(views, file)
    file.seek(0)
    loaded = torch.load(file)
    assert [view.stride() for view in loaded] == [(1, 3), (3, 2), (0, 1)]
    assert [view.tolist() for view in loaded] == [view.tolist() for view in views]
