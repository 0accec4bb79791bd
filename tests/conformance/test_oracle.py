"""The suite's oracle against PyTorch itself, on more cases than the recorded file has room for."""

import pytest
import torch as pytorch

from reftorch.base import dtypes
from reftorch_conformance import catalogue, recorded
from reftorch_conformance.checks.test_recorded import check_answers
from reftorch_conformance.draws import Plan
from reftorch_conformance.operators import Role
from reftorch_conformance.running import run

PLANS = (
    (dtypes.float64, Plan(3, 2)),
    (dtypes.float32, Plan(5, 1, "ties", "stepped")),
    (dtypes.float32, Plan(6, 1, "special")),
    (dtypes.int64, Plan(3, 1)),
)


def cases(operator):
    plans = PLANS[:1] if operator.role is Role.SPELLING else PLANS
    return [case for dtype, plan in plans for case in recorded.cases(operator, dtype, plan)]


CASES = {name: found for name, x in catalogue.operators().items() if (found := cases(x))}


@pytest.mark.parametrize("name", CASES)
def test_the_oracle_agrees_with_pytorch(name):
    # Whether oneDNN multiplies an infinity by the padding depends on the processor.
    with pytorch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        answers = [(case, run(case, "cpu", pytorch)) for case in CASES[name]]
    check_answers(name, answers)
