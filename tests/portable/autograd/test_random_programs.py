"""A few random programs of views, writes and backward, on every backend."""

import pytest

from random_programs import run_programs


@pytest.mark.parametrize("first", [2000, 2030])
def test_random_programs(first):
    counts = run_programs(range(first, first + 30), "float32")
    for event in ("backward", "through a rewritten view", "write refused", "overwritten"):
        assert counts[event], event
