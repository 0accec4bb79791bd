import math

import numpy as np
import pytest
import torch as pytorch

import reftorch
from expressions import each


def verdict(torch, arguments):
    names = {**vars(torch), "t": torch.tensor, "np": np, "nan": math.nan, "inf": math.inf}
    try:
        eval(f"testing.assert_close({arguments})", names)
    except (AssertionError, TypeError, ValueError, RuntimeError) as error:
        return type(error)
    return None


@each("""
    t([1.0, 2]), t([1.0, 2.00001]); t([1.0, 2]), t([1.0, 2.0001]); t([]), t([]); t(1.0), t(2.0)
    t(1.0).double(), t(1.00001).double()
    t(1.0).half(), t(1.001).half(); t(1.0).half(), t(1.01).half()
    t(1.0).bfloat16(), t(1.01).bfloat16(); t(1.0).bfloat16(), t(1.03).bfloat16()
    t([1j]), t([1.000001j]); t([1j]), t([-1j]); 1j, 1j; 1j, 2j
    t([2**62]), t([2**62 + 1]); t([2**62]), t([2**62]); t([1]), t([2]), rtol=0, atol=1
    t([True]), t([False]); t([True]), t([True]); True, True; True, False
    t([nan]), t([nan]); t([nan]), t([nan]), equal_nan=True; t([nan]), t([1.0]), equal_nan=True
    t([nan]), t([nan]), equal_nan=True, rtol=0, atol=0; t([inf]), t([inf]); t([inf]), t([-inf])
    t([1.0]), t([2.0]), rtol=0.5, atol=0; t([2.0]), t([1.0]), rtol=0.5, atol=0
    1, 1, rtol=1; ones(1), ones(1), rtol=-1, atol=0
    ones(1), ones(2); ones(1), ones(1, 1); ones(1), ones(1).double(); ones(1), ones(1).long()
    ones(1), ones(1).long(), check_dtype=False; ones(1).half(), ones(1) + 5e-4, check_dtype=False
    eye(2), eye(2).T; eye(2), eye(2).T, check_stride=True; ones(2, requires_grad=True), ones(2)
    ones(1), nn.Parameter(ones(1)); ones(1), nn.Parameter(ones(1)), allow_subclasses=False
    1, 1; 1, 2; 1, 1.0; 1, 1.0, check_dtype=False; 1.0, 1.00000001; 1.0, 1.000001
    np.float32(1), 1.0; np.ones(2), np.ones(2); np.ones(2), np.ones(2, "f"); np.ones(2), np.zeros(2)
    t(1.0), 1.0; ones(1), np.ones(1, "f"); "a", "a"; None, None; None, 1; [1], {0: 1}
    [1], (1,); [1], [1, 2]; {"a": [t(1)]}, {"a": [t(1)]}; {"a": [t(1)]}, {"a": [t(2)]}
    {"a": 1}, {"b": 1}; {"a": 1, "b": 2}, {"b": 2, "a": 1}
""")
def test_the_verdict_is_pytorchs(expression):
    assert verdict(reftorch, expression) is verdict(pytorch, expression)


def test_the_message_finds_the_worst_elements():
    actual, expected = reftorch.tensor([[1.0, 110, 0.5]]), reftorch.tensor([[1.0, 100, 0.25]])
    with pytest.raises(AssertionError) as caught:
        reftorch.testing.assert_close({"w": [actual]}, {"w": [expected]}, msg=lambda m: f"Oh. {m}")
    assert str(caught.value).splitlines() == [
        "Oh. 2 of 3 elements are not close",
        "  worst absolute error: 10, 110.0 for 100.0 at (0, 1) (allowed: 1e-05)",
        "  worst relative error: 1, 0.5 for 0.25 at (0, 2) (allowed: 1.3e-06)",
        "",
        "They are the items at ['w'][0]",
    ]
    with pytest.raises(AssertionError, match=r"^mine$"):
        reftorch.testing.assert_close(actual, expected, msg="mine")
