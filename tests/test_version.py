import operator

import pytest
import torch as pytorch

import reftorch


@pytest.mark.parametrize(
    "other",
    ["2.8", "2.13", "2.13.0", "2.13.1", "10", "2.13.0a0", "2.13.0.post1", (2, 4), (2, 13), "next"],
)
def test_the_version_compares_as_pytorchs_does(other):
    theirs = type(pytorch.__version__)("2.13.0")
    for name in ("eq", "lt", "le", "gt", "ge"):
        compare = getattr(operator, name)
        assert compare(reftorch.__version__, other) == compare(theirs, other), name
        assert compare(other, reftorch.__version__) == compare(other, theirs), name
    assert (reftorch.__version__ != other) != (reftorch.__version__ == other)


def test_the_version_is_text():
    assert reftorch.__version__.split(".") == ["2", "13", "0"]
    assert reftorch.__version__ in {"2.13.0"}
