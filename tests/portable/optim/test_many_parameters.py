"""Optimizers and clipping hand many parameters to the backend at once."""

import pytest

from oracle import agree, sample

# More than a launch has slots for, with every kind that must go alone among them.
SHAPES = [(3, 5), (1,), (), (0, 2), (70,), (2, 1, 3)] * 7


def parameters(torch, dtype="float32"):
    made = [sample(torch, *shape, dtype=dtype, seed=n) for n, shape in enumerate(SHAPES)]
    shared = sample(torch, 6, 4, dtype=dtype)
    made += [sample(torch, 4, 3, dtype=dtype).t(), shared[:2], shared[2:, ::2]]
    for n, parameter in enumerate(made):
        parameter.grad = sample(torch, *parameter.shape, dtype=dtype, seed=100 + n)
    return made


@pytest.mark.parametrize(
    ("name", "options"), [("SGD", {"momentum": 0.9}), ("AdamW", {"amsgrad": True})]
)
def test_steps(name, options):
    def program(torch):
        made = parameters(torch)
        groups = [{"params": made[:5], "lr": 0.25}, {"params": made[5:]}]
        optimizer = getattr(torch.optim, name)(groups, lr=0.125, **options)
        late, made[7].grad = made[7].grad, None  # so that its count of steps is its own
        optimizer.step()
        made[7].grad = late
        optimizer.step()
        return made

    agree(program)


@pytest.mark.filterwarnings("ignore:.*duplicate parameters")
def test_a_parameter_that_is_listed_twice_moves_twice():
    def program(torch):
        made = parameters(torch)[:3]
        torch.optim.SGD([*made, made[0]], lr=0.25).step()
        return made

    agree(program)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("limit", [0.5, 1000.0])
def test_clipping(dtype, limit):
    def program(torch):
        made = parameters(torch, dtype)
        made[0].grad = sample(torch, 3, 10, dtype=dtype)[:, ::2]
        return torch.nn.utils.clip_grad_norm_(made, limit), [x.grad for x in made]

    agree(program)


def test_clipping_gradients_of_several_dtypes():
    def program(torch):
        made = parameters(torch)[:2] + parameters(torch, "bfloat16")[4:5]
        return torch.nn.utils.clip_grad_norm_(made, 0.5), [x.grad for x in made]

    agree(program)
