"""One row of the suite: how to call an operator, with what, and how close it must come."""

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch_conformance.case import Call, Case, case_of
from reftorch_conformance.comparing import Standard
from reftorch_conformance.draws import Draw, Plan

Sample = Callable[[Draw], Call]


class Role(enum.IntEnum):
    """How much an operator can tell of a backend. It sets the order, and the effort spent."""

    BASIC = 0  # nearly everything rests on it
    TEMPLATE = 1  # exercises one kernel template
    DIRECT = 2  # is one function of the namespace, or one formula
    COMPOSED = 3  # is written over other operators
    SPELLING = 4  # is another way to call one: x.add_(y), x + y


@dataclass(frozen=True)
class Operator:
    name: str
    template: str  # for `case_of`
    samples: tuple[Sample, ...]
    standard: Standard
    role: Role = Role.COMPOSED
    order: int = 1  # 0 if its gradient is not taken
    only: tuple[DType, ...] = dtypes.ALL

    def cases(self, plan: Plan, dtype: DType, seed: int = 0) -> Iterator[Case]:
        bounded = self.standard.tolerance.terms == "tensor"
        for sample in self.samples:
            draw = Draw(plan, dtype, f"{self.name} {seed}", bounded)
            yield case_of(self.template, sample(draw), self.order)
