import math

import numpy as np
import pytest
import torch as pytorch

import reftorch
from oracle import agree, both_refuse

SHAPES = [
    (),
    (1,),
    (7,),
    (40,),
    (1200,),
    (3, 4),
    (2, 30),
    (50, 50),
    (2, 1, 3),
    (8, 2, 9, 9),
    (2, 0),
]
DTYPES = ["float32"] * 4 + ["float64", "float16", "bfloat16", "int64", "int8", "bool"]
OPTIONS = [
    {},
    {"profile": "short"},
    {"profile": "full", "linewidth": 200},
    {"precision": 8, "linewidth": 30},
    {"precision": 0},
    {"threshold": 5, "edgeitems": 1},
    {"threshold": 5, "edgeitems": 0},
    {"sci_mode": True},
    {"sci_mode": False},
]


@pytest.fixture(autouse=True)
def default_options():
    yield
    for torch in (reftorch, pytorch):
        torch.set_printoptions(profile="default")
        torch.set_default_dtype(torch.float32)


def irregular(torch, seed):
    random = np.random.default_rng(seed)
    shape, dtype = SHAPES[random.integers(len(SHAPES))], random.choice(DTYPES)
    low, high = [(0, 0), (-2, 2), (-6, -5), (2, 3), (8, 9)][random.integers(5)]
    values = random.choice([-1, 1], shape) * 10 ** random.uniform(low, high + 1, shape)
    if "float" not in dtype or random.random() < 0.3:
        values = np.round(values).astype(np.int64)
    if "float" in dtype:
        odd = random.choice([0, -0.0, math.nan, math.inf, -math.inf], shape)
        values = np.where(random.random(shape) < random.choice([0, 0, 0.2, 1]), odd, values)
    x = torch.tensor(np.array(values)).to(getattr(torch, dtype))
    if "float" in dtype and random.random() < 0.6:
        x.requires_grad_()
    return x.clone() if random.random() < 0.5 else x


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_random_tensors(options):
    for torch in (reftorch, pytorch):
        torch.set_printoptions(**options)
    for seed in range(150):
        assert repr(irregular(reftorch, seed)) == repr(irregular(pytorch, seed)), seed


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_complex_tensors(options):
    def program(torch, seed):
        torch.set_printoptions(**options)
        real = irregular(torch, seed).to(torch.float32 if seed % 3 else torch.float64)
        imag = real.flatten().flip(0).view(real.shape) * [1, -100, 0.5, 0][seed % 4]
        return repr(torch.view_as_complex(torch.stack([real, imag], -1)))

    for seed in range(40):
        assert program(reftorch, seed) == program(pytorch, seed), seed


def test_remarks_wrap_where_pytorchs_do():
    def program(torch):
        printed = []
        for width in range(10, 70):
            torch.set_printoptions(linewidth=width)
            printed.append(str(torch.ones(5, dtype=torch.float64, requires_grad=True)))
        return printed

    agree(program)


def test_the_default_dtype_is_left_out():
    def program(torch):
        torch.set_default_dtype(torch.float64)
        dtypes = (torch.float32, torch.float64, torch.int64, torch.complex64, torch.complex128)
        return [repr(torch.ones(n, dtype=dtype)) for n in (0, 1) for dtype in dtypes]

    agree(program)


def test_a_huge_expanded_tensor_is_not_copied():
    agree(lambda torch: repr(torch.arange(2.0).expand(10**6, 10**6, 2)))


def test_a_view_that_lost_its_history():
    def program(torch):
        base = torch.ones(3, requires_grad=True).clone()
        with torch.no_grad():
            view = base[:2]
        base.mul_(2)
        return repr(view)

    agree(program)


def test_sizes():
    def program(torch):
        size = torch.ones(2, 3).shape
        return f"{size} {size[1:]} {size + (1,)} {(1,) + size} {size * 2} {2 * size}"  # noqa: RUF005

    agree(program)


def test_formats():
    def program(torch):
        x = torch.tensor(1.25, requires_grad=True)
        return f"{x} {x:.3f} {x!r} {torch.tensor(7):03d} {torch.ones(2)} {[torch.tensor(True)]}"

    agree(program)
    both_refuse(lambda torch: f"{torch.ones(2):.3f}")


@pytest.mark.parametrize("options", [{"profile": "wide"}, {"precision": -1}])
def test_bad_options_change_nothing(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        reftorch.set_printoptions(linewidth=5, **options)
    agree(lambda torch: repr(torch.ones(9) / 3))
