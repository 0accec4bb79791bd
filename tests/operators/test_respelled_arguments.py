"""Every operator's arguments, spelled as people really pass them.

The calls are those of the conformance suite. Where PyTorch gives a respelled call the result of
the plain one, so must we.
"""

import random

import numpy as np
import pytest
import torch as pytorch

import reftorch
from reftorch.base import dtypes
from reftorch_conformance import catalogue
from reftorch_conformance.case import Call, case_of
from reftorch_conformance.draws import Draw, Plan
from reftorch_conformance.operators import Role
from reftorch_conformance.running import run

NUMPY = "__import__('numpy')"
SPELLINGS = {
    int: [
        f"{NUMPY}.int64({{}})",
        f"{NUMPY}.int16({{}})",
        f"{NUMPY}.uint8({{}})",
        f"{NUMPY}.array({{}})",
        "torch.tensor({})",
        "torch.tensor({}, dtype=torch.int32)",
    ],
    float: [f"{NUMPY}.float64({{}})", f"{NUMPY}.float32({{}})", "torch.tensor({})"],
    bool: [f"{NUMPY}.bool_({{}})"],
}
OPERATORS = {
    name: operator
    for name, operator in catalogue.operators().items()
    if not name.startswith("Backend.") and (operator.role is not Role.SPELLING or "__" not in name)
}


class Code(str):
    __repr__ = str.__str__


def respelled(value, choose):
    """`choose` picks one of the spellings of a number, or None to leave it."""
    if type(value) in (list, tuple):
        return type(value)(respelled(item, choose) for item in value)
    spelling = choose(SPELLINGS[type(value)]) if type(value) in SPELLINGS else None
    return value if spelling is None else Code(spelling.format(value))


def respellings(call, rng):
    """Each spelling for all the numbers at once, and then a few mixtures."""
    uniform = [lambda options, n=n: options[n % len(options)] for n in range(len(SPELLINGS[int]))]
    for choose in [*uniform, *[lambda options: rng.choice([None, None, *options])] * 4]:
        kwargs = {name: respelled(value, choose) for name, value in call.kwargs.items()}
        yield Call(respelled(call.args, choose), kwargs)


def is_same(a, b):
    if a.error or b.error or a.values.keys() != b.values.keys():
        return False
    return all(_is_same_value(a.values[label], b.values[label]) for label in a.values)


def _is_same_value(a, b):
    if isinstance(a, str) or isinstance(b, str):
        return isinstance(a, str) and isinstance(b, str) and a == b
    if a.dtype is not b.dtype or a.values.shape != b.values.shape:
        return False
    return np.allclose(a.values, b.values, rtol=1e-5, atol=1e-6, equal_nan=True)


def calls(name, operator):
    for seed, dtype in enumerate([dtypes.float32, dtypes.int64, dtypes.float32]):
        for sample in operator.samples if dtype in operator.only else ():
            yield sample(Draw(Plan(4, ndim=3 - seed % 2, seed=seed), dtype, name))


@pytest.mark.parametrize("name", OPERATORS)
def test_a_respelled_call_gives_the_same(name):
    operator, rng, wrong = OPERATORS[name], random.Random(name), []
    for call in calls(name, operator):
        plain = case_of(operator.template, call)
        cases = [case_of(operator.template, other) for other in respellings(call, rng)]
        cases = {case.code: case for case in cases if case.code != plain.code}
        if not cases:
            continue
        ours, theirs = run(plain, "cpu"), run(plain, "cpu", pytorch)
        for code, case in cases.items():
            if not ours.error and is_same(run(case, "cpu", pytorch), theirs):
                found = run(case, "cpu", reftorch)
                if not is_same(found, ours):
                    wrong.append(f"{code.replace(NUMPY, 'np')}: {found.error}")
    assert not wrong, "\n".join(wrong)


def test_the_sweep_notices_an_operator_that_wants_plain_integers(monkeypatch):
    topk = reftorch.topk
    monkeypatch.setattr(
        reftorch, "topk", lambda x, k, *a, **kw: topk(x, k.bit_length() and k, *a, **kw)
    )
    with pytest.raises(AssertionError, match="bit_length"):
        test_a_respelled_call_gives_the_same("topk")
