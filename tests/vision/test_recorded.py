"""reftorch.vision against torchvision's recorded answers."""

import gzip
import json

import numpy as np
import pytest

import reftorch
import reftorch.vision
from oracle import TOLERANCES
from vision import cases

RECORDED = json.loads(gzip.decompress(cases.RECORDED.read_bytes()))
# Bytes are resized as floats, and then rounded. In this case one of the sums lies at a half.
HAS_A_TIE = "Resize of bytes"


def assert_same(ours, theirs, ties):
    if isinstance(theirs, list):
        assert isinstance(ours, list) and len(ours) == len(theirs), ours
        for a, b in zip(ours, theirs):
            assert_same(a, b, ties)
    elif isinstance(theirs, dict) and "values" in theirs:
        a, b = np.array(ours["values"], float), np.array(theirs["values"], float)
        assert (ours["kind"], a.shape) == (theirs["kind"], b.shape)
        if ours["kind"] in TOLERANCES:
            np.testing.assert_allclose(a, b, *TOLERANCES[ours["kind"]])
        else:
            assert np.abs(a - b).sum() <= ties
    else:
        assert ours == theirs


@pytest.mark.parametrize("name", cases.CASES)
def test_case(name):
    assert ("raises" in RECORDED[name]) == name.startswith("refuses")
    ours = cases.answer(name, reftorch, reftorch.vision)
    assert_same(ours, RECORDED[name], ties=int(name == HAS_A_TIE))
