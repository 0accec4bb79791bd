"""Every operator, kernel and dtype on the fixed cases: values, gradients, errors and inputs."""

from dataclasses import replace

import pytest

from reftorch_conformance import effort
from reftorch_conformance.effort import Cell


@pytest.mark.over(items=effort.fixed_cells)
def test_operator(cell: Cell) -> None:
    operator, dtype, target, _ = cell
    if not effort.takes_gradient(cell):
        operator = replace(operator, order=0)
    for plan in effort.fixed_plans(cell):
        for case in operator.cases(plan, dtype, target.seed):
            target.check(case, operator.standard)
