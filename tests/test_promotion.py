"""Every pair of dtypes, as tensors, as 0-d tensors and as Python numbers."""

import functools
import itertools
import operator

import pytest

from expressions import DTYPES, agree_or_both_refuse
from oracle import agree

OPERANDS = [
    *itertools.product(["tensor", "0-d"], DTYPES),
    ("number", True),
    ("number", 3),
    ("number", 2.5),
]
OPERATIONS = {
    "result_type": lambda torch, a, b: torch.result_type(a, b),
    "add": lambda torch, a, b: a + b,
    "sub": lambda torch, a, b: a - b,
    "mul": lambda torch, a, b: a * b,
    "div": lambda torch, a, b: a / b,
    "floor_divide": lambda torch, a, b: a // b,
    "remainder": lambda torch, a, b: a % b,
    "pow": lambda torch, a, b: a**b,
    "and": lambda torch, a, b: a & b,
    "less": lambda torch, a, b: a < b,
    "where": lambda torch, a, b: torch.where(torch.tensor([True, False]), a, b),
    "add_": lambda torch, a, b: operator.iadd(a, b),
}


def operand(torch, form, dtype):
    if form == "number":
        return dtype
    return torch.tensor([1.5, 4.0] if form == "tensor" else 2.0).to(getattr(torch, dtype))


@pytest.mark.parametrize("first", OPERANDS, ids=str)
@pytest.mark.parametrize("name", OPERATIONS)
def test_operands_meet_as_in_pytorch(name, first):
    def run(second, torch):
        return OPERATIONS[name](torch, operand(torch, *first), operand(torch, *second))

    for second in OPERANDS:
        if "number" not in first or "number" not in second or name in ("result_type", "where"):
            agree_or_both_refuse(functools.partial(run, second), f"with {second}")


@pytest.mark.parametrize("first", DTYPES)
def test_dtypes_promote_and_cast_as_in_pytorch(first):
    def run(torch):
        a, x = getattr(torch, first), operand(torch, "tensor", first)
        return [
            (torch.promote_types(a, b), torch.can_cast(a, b), x.to(b), torch.cat([x, x.to(b)]))
            for b in [getattr(torch, name) for name in DTYPES]
        ]

    agree(run)


@pytest.mark.parametrize("name", DTYPES[1:])
def test_limits(name):
    def run(torch):
        dtype = getattr(torch, name)
        info = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
        fields = ["bits", "min", "max", *["eps", "tiny", "resolution"] * dtype.is_floating_point]
        return [repr(getattr(info, field)) for field in fields], dtype.itemsize, dtype.is_signed

    agree(run)


def test_the_default_dtype_decides_what_floats_become():
    def run(torch):
        torch.set_default_dtype(torch.float64)
        try:
            whole = torch.arange(3)
            return torch.tensor(0.1), torch.zeros(1), whole / 3, whole.exp(), whole.float() * 0.1
        finally:
            torch.set_default_dtype(torch.float32)

    agree(run)


def test_the_limits_of_dtypes_print_as_in_pytorch():
    def program(torch):
        floats = [torch.finfo(x) for x in (torch.half, torch.bfloat16, torch.float, torch.cdouble)]
        return repr([*floats, torch.iinfo(torch.uint8), torch.iinfo(torch.int64)])

    agree(program)
