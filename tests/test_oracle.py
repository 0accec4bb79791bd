"""`both_refuse` must not take a slip in a test for a refusal."""

import pytest

from expressions import check_refused


@pytest.mark.parametrize(
    "expression",
    [
        "torch.zerso(2)",
        "torch.nn.Lineer(1, 1)",
        "x.summ()",
        "x.max(0).valeus",
        "torch.zeros(2, dtype=torch.flot32)",
        "xx.sum()",
        "x.sum(",
        "__import__('torch.nnn')",
        "x.sum(dimm=1)",
        "x.sum(1, keepdimm=True)",
        "x.cumsum(dimm=0)",
        "x.to(dtyp=torch.int8)",
        "x.dim(a=1)",
        "torch.nn.Linear(1, 1, bais=False)",
    ],
)
def test_a_slip_fails(expression):
    with pytest.raises(pytest.fail.Exception, match="a name that doesn't exist"):
        check_refused(expression)


@pytest.mark.parametrize(
    "expression",
    ["x.sum(5)", "x.sum(1.5)", "x.cumsum()", "torch.nn.ReLU().get_submodule('training')"],
)
def test_a_true_refusal_passes(expression):
    check_refused(expression)


def test_a_name_can_be_unknown_on_purpose():
    check_refused("x.summ()", unknown="summ")
    with pytest.raises(AssertionError, match="is not about 'summ'"):
        check_refused("x.maen().summ()", unknown="summ")


def test_a_program_that_runs_fails():
    with pytest.raises(pytest.fail.Exception, match="DID NOT RAISE"):
        check_refused("x.sum()")
