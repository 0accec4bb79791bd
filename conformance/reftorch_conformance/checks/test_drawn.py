"""The operators again, on shapes, layouts and values that Hypothesis draws."""

import pytest

from reftorch_conformance import effort, plans
from reftorch_conformance.draws import Plan
from reftorch_conformance.effort import Cell
from reftorch_conformance.target import Target


def cells(target: Target) -> list[Cell]:
    return [cell for cell in effort.cells(target) if effort.drawn_examples(cell)]


@pytest.mark.over(items=cells)
def test_drawn(cell: Cell) -> None:
    operator, dtype, target, _ = cell

    def check(plan: Plan) -> None:
        for case in operator.cases(plan, dtype, target.seed):
            target.check(case, operator.standard)

    plans.for_drawn_plans(check, effort.drawn_examples(cell), f"{cell.id} {target.seed}")
