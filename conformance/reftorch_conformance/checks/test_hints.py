"""A fix that an error suggests makes the call succeed, and the error reads the same everywhere."""

import random
import re
from typing import Any

import numpy as np
import pytest

from reftorch.base import dtypes
from reftorch_conformance.case import Case, Data
from reftorch_conformance.comparing import Departure
from reftorch_conformance.findings import Finding
from reftorch_conformance.running import run
from reftorch_conformance.target import Target

ANY = (0, 1, 2, 3, 4)

# Each call, with the numbers of dimensions that its operands are drawn with.
CALLS: dict[str, tuple[str, dict[str, tuple[int, ...]]]] = {
    "add": ("a + b", {"a": ANY, "b": ANY}),
    "mul_": ("a.mul_(b)", {"a": ANY, "b": ANY}),
    "div_": ("a.div_(b)", {"a": ANY, "b": (0, 1, 2)}),
    "matmul": ("a @ b", {"a": ANY, "b": ANY}),
    "mm": ("torch.mm(a, b)", {"a": (2,), "b": (2,)}),
    "bmm": ("torch.bmm(a, b)", {"a": (3,), "b": (3,)}),
    "view": ("(input := input.mT if first else input).view(-1)", {"input": (2, 3)}),
    "cat": ("torch.cat(tensors, 1)", {"t0": (1, 2, 3), "t1": (1, 2, 3)}),
    "mean": ("input.mean(1)", {"input": ANY}),
    "masked_fill": ("input.masked_fill(mask, 0)", {"input": ANY, "mask": ANY}),
    "F.linear": ("F.linear(input, weight)", {"input": ANY, "weight": (2,)}),
    "conv1d": ("torch.conv1d(input, weight)", {"input": (1, 2, 3), "weight": (3,)}),
    "conv2d": ("torch.conv2d(input, weight)", {"input": (2, 3, 4), "weight": (4,)}),
    "F.batch_norm": ("F.batch_norm(input, weight, weight)", {"input": (2, 3), "weight": (1,)}),
    "F.layer_norm": ("F.layer_norm(input, [2], weight)", {"input": (1, 2), "weight": (1,)}),
    "F.embedding": ("F.embedding(input, weight)", {"input": ANY, "weight": (2,)}),
    "F.mse_loss": ("F.mse_loss(input, target)", {"input": ANY, "target": ANY}),
    "F.cross_entropy": ("F.cross_entropy(input, target)", {"input": (2, 3), "target": (1, 2)}),
    "F.binary_cross_entropy_with_logits": (
        "F.binary_cross_entropy_with_logits(input, target)",
        {"input": (1, 2), "target": (1, 2)},
    ),
}
DTYPES = [dtypes.float32] * 5 + [dtypes.int64] * 2 + [dtypes.float16, dtypes.uint8, dtypes.bool_]
DRAWS = {"quick": 400, "deep": 4000}
ON_A_DEVICE = 12  # refusals for each call; a compiling backend can't afford them all

FIX = re.compile(r"hint: .*?`((\w+(?:\[\d\])?)\.[^`]+)`")


def _case(code: str, inputs: dict[str, Data], fix: str = "") -> Case:
    lines = ["tensors = [t0, t1]"] if "t0" in inputs else []
    return Case("\n".join([*lines, fix, f"first = {not fix}", f"result = {code}"]), inputs)


def _draw(source: random.Random, ranks: dict[str, tuple[int, ...]], usable: Any) -> dict[str, Data]:
    """Sizes from 1 to 3 make shapes that nearly fit, which is where hints are given."""
    inputs = {}
    for name, choices in ranks.items():
        shape = [source.randint(1, 3) for _ in range(source.choice(choices))]
        inputs[name] = Data(np.full(shape, source.randint(0, 1)), source.choice(usable))
    return inputs


@pytest.mark.parametrize("name", CALLS)
def test_hints(name: str, target: Target) -> None:
    code, ranks = CALLS[name]
    source, usable = random.Random(f"{name} {target.seed}"), [*filter(target.dtypes.count, DTYPES)]
    hinted = 0
    for _ in range(DRAWS[target.profile]):
        inputs = _draw(source, ranks, usable)
        case = _case(code, inputs)
        refusal = run(case, "cpu").error
        fixes = FIX.findall(refusal[1]) if refusal else []
        hinted += bool(fixes)
        if fixes and (hinted <= ON_A_DEVICE or not target.frugal):
            _expect(target, case, refusal, target.run(case).error)
        for expression, operand in fixes:
            fixed = _case(code, inputs, f"{operand} = {expression}")
            _expect(target, fixed, None, run(fixed, "cpu").error)
    assert hinted, "no drawn call was given a fix, so nothing was checked"


def _expect(target: Target, case: Case, wanted: Any, got: Any) -> None:
    if wanted != got:
        found = Departure("", ": ".join(wanted or ["no error"]), ": ".join(got or ["no error"]))
        raise Finding(lambda: target.script(case, found))
