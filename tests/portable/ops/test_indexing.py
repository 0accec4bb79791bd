"""`x[key]` and `x[key] = value`."""

import numpy as np
import pytest

import reftorch
from oracle import agree, both_refuse, gradients, sample

# Keys for shape (3, 4, 2), in which T makes a tensor. None of them repeats a position.
KEYS = [
    *("1", "-1", "1, 2, 0", "()", "...", "None", ":", "1:", "::2", "-2:9", "2:1", "9:", "-9:1"),
    *("..., 1", "1, ..., None", "None, :, None, 1", "1, 2, 0, ...", ":, 1:3, ::2", "0, :"),
    *("np.int64(1)", "T(1)", "T(1):T(3)", "::T(2)", "T(1, dtype=torch.int16)", "np.array(1)"),
    *("True", "False", "T(True)", "T(False)", "1, True", "True, 1", ":, False", "True, True"),
    *("[2, 0]", "[-1]", "[]", "range(2)", "np.array([2, 0])", "T([2, 0]).int()", "T([[0], [2]])"),
    *("T([]).long()", "(0, 2),", ":, [3, 1]", "..., [1]", "[0, 1], [3, 2]", "[[0], [2]], [3, 2]"),
    *("[0, 1], :, [1, 0]", "[0, 1], ..., [1, 0]", "[0, 1], None, [1, 0]", "1, :, [1, 0]"),
    *(":, [0, 3], 1", "None, [2, 0]", "[2, 0], T(1)", "1:, [[0, 1], [3, 2]], [1]", "[0, 2], True"),
    *("[True, False, True]", "np.array([True, False, True])", "T([False] * 3)", "x > 0", "x > 9"),
    *("x[..., 0] > 0", ":, x[0] > 0", "x[:, 0, 0] > -9, :, 1", "[0, 2], :, [True, True]"),
    *("[slice(1, 3), 0]", "[[0, 1], [3, 2]]", "[T(0), T(2)]"),
]
BAD_KEYS = [
    *("3", "-4", ":, 4", "0, 0, 0, 0", "::0", "::-1", "1.0", "1.0:", "{}"),
    *("[3]", "[-4]", ":, [0, 4]", "T(3)", "T([0.0])", "T(0.0)", "T([0]).short()", "[None, 3]"),
    *("[0, 1], [0, 1, 2]", "[True, False]", "x[0] > 0", "x > 0, 0", "[0], [0], [0], [0]"),
]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch's, of dated keys


def key_for(torch, x, text):
    names = {"torch": torch, "T": torch.tensor, "np": np, "x": x.detach().clone()}
    return eval(f"np.s_[{text}]", names)


@pytest.mark.parametrize("text", [*KEYS, "T([1, 0, 1]).byte()"])
def test_reading(text):
    def program(torch):
        x = sample(torch, 3, 4, 2, grad=True)
        out = x[key_for(torch, x, text)]
        return out, out._base is x, gradients(torch, out, x)[0].contiguous()

    agree(program, strides=True)


@pytest.mark.parametrize("text", KEYS)
def test_writing(text):
    def program(torch):
        x = sample(torch, 3, 4, 2, grad=True)
        key = key_for(torch, x, text)
        value = sample(torch, *x[key].shape, grad=True, seed=1)
        recorded, plain, filled = x * 1, x.detach().clone(), x.detach().clone()
        recorded[key], plain[key], filled[key] = value, value.detach(), 7
        return recorded, plain, filled, gradients(torch, recorded + value.sum(), x, value)

    agree(program)


@pytest.mark.parametrize("text", BAD_KEYS)
def test_bad_keys_are_refused_and_change_nothing(text):
    def read(torch):
        x = sample(torch, 3, 4, 2)
        return x[key_for(torch, x, text)]

    both_refuse(read)
    x = reftorch.zeros(3, 4, 2)
    with pytest.raises((IndexError, TypeError, ValueError)):
        x[key_for(reftorch, x, text)] = 1
    assert not x.any()


@pytest.mark.parametrize(
    "shape, text",
    [((), text) for text in ("()", "...", "None", "True", "False", "x > -9", "None, ..., None")]
    + [((0, 2), text) for text in (":", ":, 1", "[]", ":, [1]", "x > 0", "1:", "[], []")],
)
def test_empty_and_0d_tensors(shape, text):
    def program(torch):
        x = sample(torch, *shape)
        out = x[key_for(torch, x, text)].clone()
        x[key_for(torch, x, text)] = 3
        return out, x

    agree(program)


@pytest.mark.parametrize("shape, key", [((), 0), ((), np.s_[:]), ((0, 2), 0), ((0, 2), [0])])
def test_there_is_nothing_to_choose_in_empty_and_0d_tensors(shape, key):
    both_refuse(lambda torch: sample(torch, *shape)[key])


@pytest.mark.parametrize("text", ["0", ":", "0, :", ":, 0", "...", "None", "[0]", "1:", ":, :"])
def test_node_names(text):
    def program(torch):
        x = sample(torch, 2, 2, grad=True)
        return x[key_for(torch, x, text)].grad_fn.name()

    agree(program)


@pytest.mark.parametrize("key", [np.s_[:2], [2, 0], [True, False, True]])
def test_values_broadcast_and_may_have_extra_ones(key):
    def program(torch):
        results = []
        for shape in [(), (1,), (4,), (2, 1), (1, 1, 2, 4)]:
            x, value = sample(torch, 3, 4), sample(torch, *shape, grad=True)
            x[key] = value
            results.append((x, gradients(torch, x, value)))
        return results

    agree(program)


@pytest.mark.parametrize("key", [0, np.s_[:2], [2, 0], [True, False, True]])
@pytest.mark.parametrize(
    "value",
    [
        *("2.7", "True", "np.float64(2.5)", "T(2.7)", "T([2.7])", "T([1.5, 2.5])", "T([1, 2, 3])"),
        *("[1, 2]", "np.array([1, 2])", "None", "'a'", "2**40", "torch.ones(2, 2, 2).int()"),
    ],
)
def test_values_of_other_kinds(key, value):
    def program(torch):
        x = torch.zeros(3, 2, dtype=torch.int32)
        try:
            x[key] = eval(value, {"torch": torch, "T": torch.tensor, "np": np})
        except (RuntimeError, TypeError) as error:
            return x, isinstance(error, TypeError)
        return x, None

    agree(program)


def test_a_repeated_index_counts_in_gradients_and_accumulation_but_not_in_plus_equals():
    def program(torch):
        x, index = sample(torch, 5, grad=True), torch.tensor([4, 0, 4, -1])
        bumped, added = torch.zeros(5), sample(torch, 4, grad=True)
        bumped[index] += 1
        total = x.index_put((index,), added, accumulate=True)
        return gradients(torch, x[index], x), bumped, total, gradients(torch, total, x, added)

    agree(program)


@pytest.mark.parametrize(
    "statement",
    [
        *("y[y > 0] = value", "y[y[:, 0] > 0] = value", "y[:, y[0] > 0] = value[None]"),
        *("y[1:, None, y[0] > 0] = value", "y.T[(y.T > 0).cpu()] = value", "y[True] = value"),
        "y[y > 0] = y[0, 0] + value",
    ],
)
def test_one_value_under_a_mask(statement):
    def program(torch):
        x, value = sample(torch, 4, 3).requires_grad_(), torch.tensor(7.0, requires_grad=True)
        y = x * 2
        exec(statement, {"y": y, "value": value})
        (y * y).sum().backward()
        return y, x.grad, value.grad, type(y.grad_fn).__name__

    agree(program)


def test_a_mask_fills_a_cell_that_several_elements_share():
    x = reftorch.zeros(3)
    x.unfold(0, 2, 1)[reftorch.tensor([[False, True], [False, False]])] = 1
    assert x.tolist() == [0, 1, 0]


def test_a_tensor_may_be_assigned_a_part_of_itself():
    def program(torch):
        x = sample(torch, 3, 2)
        x[:] = x[1]
        y = sample(torch, 4)
        y[[True, False, True, False]] = y[3]
        return x, y

    agree(program)


def test_overlapping_values_are_refused():
    def shift(torch):
        x = sample(torch, 4)
        x[1:] = x[:-1]

    def reorder(torch):
        x = sample(torch, 2)
        x[[1, 0]] = x

    both_refuse(shift)
    both_refuse(reorder)


def test_an_overwritten_index_is_noticed():
    def program(torch):
        index = torch.tensor([0, 1])
        out = sample(torch, 3, grad=True)[index]
        index += 1
        out.sum().backward()

    both_refuse(program)


def test_second_derivatives():
    def program(torch):
        x = sample(torch, 4, grad=True)
        y = x * x
        y[[0, 2]] = x[[1, 1]] * x[2:]
        (first,) = gradients(torch, y * y, x, create_graph=True)
        return gradients(torch, first, x)

    agree(program)


@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 3)])
def test_nonzero(shape):
    def program(torch):
        x = sample(torch, *shape, dtype="bool")
        return x.nonzero(), x.nonzero(as_tuple=True)

    agree(program)


def test_a_number_too_large_for_float16_becomes_infinite():
    def program(torch):
        x = torch.zeros(2, dtype=torch.float16)
        x[0] = -1e9
        return x

    agree(program)


def test_the_result_keeps_the_dimension_order():
    def program(torch):
        x = sample(torch, 1, 2, 2).transpose(0, 2)
        y = sample(torch, 2, 3, 4).permute(2, 0, 1)
        return x[::2, [0, 1]], y[[1, 0]], y[:, :, [2, 0]], y[:, torch.tensor([[0, 1], [1, 1]]).t()]

    agree(program, strides=True)
