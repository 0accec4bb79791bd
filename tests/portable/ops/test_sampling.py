import copy
import pickle

import pytest
import torch as pytorch

import reftorch
from oracle import agree, assert_same, both_refuse, sample


def seeded(draw):
    """What `draw` gives twice over, and then proof that it left the stream at the same place."""

    def program(torch):
        torch.manual_seed(2**40 + 7)
        return draw(torch), draw(torch), torch.randn(3), torch.randint(1000, (2,))

    return program


def crooked(torch, dtype="float32"):
    return torch.zeros(3, 4, 5, dtype=getattr(torch, dtype)).permute(2, 0, 1)


DRAWS = {
    "rand": lambda t: t.rand(700),
    "rand 0-d": lambda t: t.rand(()),
    "rand empty": lambda t: t.rand(0, 3),
    "rand float64": lambda t: t.rand(size=(2, 3), dtype=t.float64, requires_grad=True),
    "rand float16": lambda t: t.rand(5000, dtype=t.float16),
    "rand bfloat16": lambda t: t.rand(2000, dtype=t.bfloat16),
    "rand_like": lambda t: t.rand_like(crooked(t)),
    "uniform_": lambda t: crooked(t).uniform_(-0.3, 1.7),
    "uniform_ with gaps": lambda t: t.zeros(4, 6)[:, ::2].uniform_(to=3),
    "randn small": lambda t: [t.randn(n) for n in (1, 0, 2, 3, 15)],
    "randn blocks": lambda t: [t.randn(n) for n in (1, 16, 17, 32, 100)],
    "randn float64": lambda t: [t.randn(n, dtype=t.float64) for n in (3, 37)],
    "randn float16": lambda t: [t.randn(n, dtype=t.float16) for n in (3, 32, 37)],
    "randn bfloat16": lambda t: [t.randn(n, dtype=t.bfloat16) for n in (3, 32, 37)],
    "randn_like": lambda t: t.randn_like(crooked(t)),
    "normal_": lambda t: t.zeros(5, 7).normal_(2, 0.02),
    "normal_ with gaps": lambda t: t.zeros(8, 6)[:, ::2].normal_(std=3),
    "normal of numbers": lambda t: t.normal(1.0, 2.0, (3, 7)),
    "normal of a mean": lambda t: t.normal(sample(t, 20, grad=True), 0.5),
    "normal of a std": lambda t: t.normal(1.0, sample(t, 5).abs()),
    "normal of both": lambda t: t.normal(sample(t, 4, 1), sample(t, 5).abs()),
    "randint": lambda t: [t.randint(10, (9,)), t.randint(-5, 5, (2, 3), dtype=t.int8)],
    "randint keywords": lambda t: [t.randint(low=2, high=9, size=(4,)), t.randint(7, size=[3])],
    "randint wide": lambda t: [t.randint(-3, n - 3, (4,)) for n in (2**28 - 1, 2**28, 2**62)],
    "randint_like": lambda t: [t.randint_like(crooked(t), 9), t.randint_like(crooked(t), 3, 9)],
    "randperm": lambda t: [t.randperm(n) for n in (0, 1, 2, 256, 257, 1000, 70000)],
    "random_": lambda t: [
        crooked(t, dtype).random_()
        for dtype in ("bool", "uint8", "int8", "int32", "int64", "float32", "float64")
    ],
    "random_ bounds": lambda t: [
        crooked(t, "int64").random_(*bounds)
        for bounds in [(9,), (3, 9), (5, None), (-(2**63), None)]
    ],
    "bernoulli": lambda t: t.bernoulli(sample(t, 5, 9, low=0, high=1, grad=True)),
    "bernoulli transposed": lambda t: sample(t, 5, 9, low=0, high=1).t().bernoulli(),
    "bernoulli float64": lambda t: sample(t, 40, low=0, high=1, dtype="float64").bernoulli(),
    "bernoulli_": lambda t: [crooked(t).bernoulli_(0.3), crooked(t, "bool").bernoulli_()],
    "bernoulli_ of a tensor": lambda t: crooked(t).bernoulli_(sample(t, 4, low=0, high=1)),
    "exponential_": lambda t: crooked(t).exponential_(2.5),
    "multinomial one": lambda t: t.multinomial(sample(t, 6, 9).abs(), 1),
    "multinomial distinct": lambda t: sample(t, 9).abs().multinomial(5),
    "multinomial replacing": lambda t: t.multinomial(sample(t, 3, 9).relu(), 30, replacement=True),
}


@pytest.mark.parametrize("name", DRAWS)
def test_the_stream_is_pytorchs(name):
    agree(seeded(DRAWS[name]), strides=True)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_uniform_draws_are_exact(dtype):
    def program(torch):
        torch.manual_seed(1)
        return torch.empty(5000, dtype=getattr(torch, dtype)).uniform_(-0.37, 0.11).tolist()

    assert program(reftorch) == program(pytorch)


def test_a_generator_leaves_the_default_stream_alone():
    def program(torch):
        own = {"generator": torch.Generator().manual_seed(-5)}
        x = torch.full((20,), 0.5)
        return [
            *(torch.rand(3, **own), torch.randn(3, **own), torch.randint(9, (3,), **own)),
            *(torch.rand_like(x, **own), torch.randn_like(x, **own), torch.randperm(5, **own)),
            *(torch.normal(x, x, **own), x.bernoulli(**own), x.multinomial(3, **own)),
            *(torch.randint_like(x, 4, **own), x.exponential_(**own)),
            own["generator"].initial_seed(),
            torch.rand(2, generator=torch.Generator()),
        ]

    agree(seeded(program))


@pytest.mark.parametrize("drawn", [0, 1, 624, 700])
@pytest.mark.parametrize(("source", "target"), [(reftorch, pytorch), (pytorch, reftorch)])
def test_a_state_serves_either_library(source, target, drawn):
    source.manual_seed(11)
    source.randn(drawn)
    state = source.get_rng_state().tolist()
    target.set_rng_state(target.tensor(state, dtype=target.uint8))
    agree(lambda torch: (torch.initial_seed(), torch.randn(3), torch.rand(700)))


def test_a_copied_generator_goes_on_from_the_same_place():
    original = reftorch.Generator().manual_seed(3)
    reftorch.randn(1, generator=original)
    copies = [copy.deepcopy(original), pickle.loads(pickle.dumps(original))]
    expected = reftorch.randn(4, generator=original).tolist()
    assert [reftorch.randn(4, generator=each).tolist() for each in copies] == [expected] * 2


def test_seed_returns_the_new_seed():
    first, second = reftorch.seed(), reftorch.seed()
    assert first != second == reftorch.initial_seed()
    pytorch.manual_seed(second)
    assert_same(reftorch.rand(3), pytorch.rand(3))


def test_draws_have_zero_gradient():
    def program(torch):
        x = sample(torch, 2, 3, grad=True, low=0, high=1)
        y = x * 2
        y[0].uniform_()
        (y + torch.normal(x, x[0]) + x.bernoulli()).sum().backward()
        return x.grad

    agree(program)


@pytest.mark.parametrize(
    "program",
    [
        lambda t: t.rand(2, dtype=t.int64),
        lambda t: t.randn(2, dtype=t.int64),
        lambda t: t.rand(-1),
        lambda t: t.rand(2, generator=3),
        lambda t: t.zeros(2).uniform_(1, 0),
        lambda t: t.zeros(2).uniform_(0, float("inf")),
        lambda t: t.zeros(2).normal_(0, -1),
        lambda t: t.zeros(2, requires_grad=True).normal_(),
        lambda t: t.zeros(1).expand(3).uniform_(),
        lambda t: t.zeros(2).exponential_(0),
        lambda t: t.zeros(2).bernoulli_(1.5),
        lambda t: t.tensor([0.5, -0.1]).bernoulli(),
        lambda t: t.normal(t.zeros(2), -t.ones(2)),
        lambda t: t.normal(0.0, 1.0),
        lambda t: t.randint(3, 3, (2,)),
        lambda t: t.randint(0, 5, 3),
        lambda t: t.randint(5),
        lambda t: t.randint(300, (2,), dtype=t.uint8),
        lambda t: t.randperm(-1),
        lambda t: t.multinomial(t.ones(3), 4),
        lambda t: t.multinomial(t.ones(3), 0),
        lambda t: t.multinomial(t.zeros(3), 1),
        lambda t: t.multinomial(t.tensor([1.0, float("nan")]), 1),
        lambda t: t.multinomial(t.ones(2, 2, 2), 1),
        lambda t: t.manual_seed(2**64),
        lambda t: t.set_rng_state(t.zeros(5056)),
        lambda t: t.set_rng_state(t.zeros(5056, dtype=t.uint8)),
        lambda t: t.set_rng_state(t.zeros(10, dtype=t.uint8)),
    ],
)
def test_refusals(program):
    both_refuse(program)
