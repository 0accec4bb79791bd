"""The primitives that a case uses, so that one broken primitive is one finding and not hundreds.

The case runs once more, on a backend that notes each kernel, formula and function that is used.
A failure that uses one which has already failed is reported as blocked by it.
"""

from typing import Any

import numpy as np

from reftorch.compute import selection
from reftorch.compute.array_api import PREFIX
from reftorch.compute.backend import Backend
from reftorch.compute.formula import Formula
from reftorch_conformance.case import Case
from reftorch_conformance.running import run

# The primitives that an operator checks, where they don't have its name.
_CHECKED_BY = {
    "tensor": ("from_host",),
    "to": ("identity",),
    "add": ("add", "run"),
    "cat": ("concat",),
    "index_select": ("take",),
    "amax": ("max",),
    "amin": ("min",),
    "mm": ("matmul",),
    "cumsum": ("cumulative_sum",),
    "cumprod": ("cumulative_prod",),
    "sort": ("argsort",),
}


def checked_by(operator: str) -> set[str]:
    return set(_CHECKED_BY.get(operator, [operator.removeprefix("Backend.")]))


def used_by(case: Case) -> set[str]:
    used: set[str] = set()

    class Namespace:
        def __getattr__(self, name: str) -> Any:
            used.add(name)
            return getattr(np, name)

    class Witness(Backend):
        def __getattribute__(self, name: str) -> Any:
            used.add(name)
            return super().__getattribute__(name)

        def run(self, formula: Formula, *args: Any, **kwargs: Any) -> Any:
            used.add(formula.name.lstrip("_"))
            return super().run(formula, *args, **kwargs)

    witness = Witness(f"{PREFIX}witness", Namespace())
    with selection.substituted(witness):
        run(case, str(witness))
    return used
