"""Under autocast, every operator gives PyTorch's dtypes, from single, half and mixed operands."""

import itertools
import warnings

import pytest
import torch as pytorch

import reftorch
from op_db.cases import cases, entries, find, rebuild, tensors_in
from reftorch.amp.policy import BY_ARGUMENTS, POLICIES

pytestmark = pytest.mark.slow
ENTRIES = {entry.full_name: entry for entry in entries()}
MIXES = {
    "single": [],
    "half": itertools.repeat(True),
    "first half": [True],
    "second half": [False, True],
}
# PyTorch's pseudo-inverse ends in a half-precision product. Ours keeps its digits.
STAYS_SINGLE = {"linalg.pinv"}


def halved(value, choices):
    """`value`, with those of its float32 tensors in bfloat16 for which `choices` yields True."""
    if isinstance(value, pytorch.Tensor):
        is_chosen = value.dtype == pytorch.float32 and next(choices, False)
        return value.detach().bfloat16() if is_chosen else value.detach()
    if type(value) in (list, tuple):
        return type(value)(halved(part, choices) for part in value)
    if isinstance(value, dict):
        return {key: halved(part, choices) for key, part in value.items()}
    return value


def result_dtypes(torch, name, arguments, enabled=True):
    args, kwargs = rebuild(torch, arguments, {})
    try:
        with torch.autocast("cpu", enabled=enabled), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = find(torch, name)(*args, **kwargs)
    except Exception as error:
        return error
    return [str(tensor.dtype) for tensor in tensors_in(torch, result)]


def only_we_refuse_anyway(name, arguments):
    """A call that differs without autocast too is the business of the other tests here."""
    ours, theirs = (result_dtypes(torch, name, arguments, False) for torch in (reftorch, pytorch))
    return isinstance(ours, Exception) and not isinstance(theirs, Exception)


@pytest.mark.parametrize("name", ENTRIES)
def test_dtypes(name):
    problems = []
    samples = (case for case in cases(ENTRIES[name], brief=True) if case.dtype == "float32")
    is_listed = ENTRIES[name].name.rpartition(".")[2] in {*POLICIES, *BY_ARGUMENTS}
    for case in itertools.islice(samples, 24 if is_listed else 2):
        for mix, choices in MIXES.items():
            arguments = halved((case.args, case.kwargs), iter(choices))
            theirs = result_dtypes(pytorch, case.name, arguments)
            if isinstance(theirs, Exception):
                continue
            if case.name in STAYS_SINGLE:
                theirs = result_dtypes(pytorch, case.name, arguments, enabled=False)
            ours = result_dtypes(reftorch, case.name, arguments)
            if ours != theirs and not only_we_refuse_anyway(case.name, arguments):
                problems.append(f"{mix}: {case}: {ours!r} != {theirs}")
    assert not problems, "\n".join(problems[:5])


def test_the_policy_names_only_public_functions():
    owners = (reftorch, reftorch.nn.functional, reftorch.linalg, reftorch.fft)
    names = {
        getattr(getattr(owner, name), "__name__", "") for owner in owners for name in owner.__all__
    }
    assert {*POLICIES, *BY_ARGUMENTS} - names == set()
