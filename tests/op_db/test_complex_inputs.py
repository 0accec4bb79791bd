"""Given complex tensors, every operator gives PyTorch's answer or refuses. None gives another."""

import pytest
import torch as pytorch

import reftorch
from op_db import known_complex
from op_db.cases import cases_made_complex, complex_cases, entries, without_gradients
from op_db.comparison import difference, outcome

pytestmark = pytest.mark.slow
ENTRIES = {entry.full_name: entry for entry in entries()}


def problems_of(entry):
    problems, used = [], set()
    listed = [
        one for one in known_complex.WITH_COMPLEX_INPUT if entry.full_name in one.entries.split()
    ]
    promised = entry.supports_dtype(pytorch.complex64, "cpu")
    for case in (*complex_cases(entry), *cases_made_complex(entry)):
        theirs = outcome(pytorch, case)
        if case.kind != "sample" and isinstance(theirs, Exception):  # perhaps only in backward
            case = without_gradients(case)
            theirs = outcome(pytorch, case)
        found = difference(case, theirs)
        # PyTorch lets complex numbers through some operators by accident, as when there are none.
        if not found or (not promised and found.startswith("raised NotImplementedError")):
            continue
        known = {one for one in listed if one.when(case) and one.explains(found)}
        used |= known
        problems += [] if known else [f"{case}: {found}"]
    stale = [one for one in listed if one not in used and not one.by_processor]
    return problems + [f"no call differs as listed: {one.reason}" for one in stale]


@pytest.mark.parametrize("name", ENTRIES)
def test_entry(name):
    problems = problems_of(ENTRIES[name])
    assert not problems, f"{len(problems)} problems:\n" + "\n".join(problems[:10])


FAULTS = {
    "sin": lambda z: z.sin().detach() + (z.sin() - z.sin().detach()).conj(),
    "amax": lambda z, *args, **kwargs: z.real.amax(*args, **kwargs),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_wrong_gradient_and_a_missing_refusal_are_found(name, monkeypatch):
    monkeypatch.setattr(reftorch, name, FAULTS[name])
    assert problems_of(ENTRIES[name])
