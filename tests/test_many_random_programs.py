"""Random programs of views, writes and backward agree with PyTorch."""

import pytest

from random_programs import run_programs

BATCH = 500
# A batch in which these are rare would prove little.
AT_LEAST = {
    "view": 1000,
    "write": 800,
    "set_item": 500,
    "backward": 600,
    "through a rewritten view": 100,
    "write refused": 80,
    "set_item refused": 40,
    "backward refused": 50,
    "overwritten": 25,
}


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, BATCH, 2 * BATCH])
def test_random_programs(first):
    counts = run_programs(range(first, first + BATCH))
    for event, least in AT_LEAST.items():
        assert counts[event] >= least, event
