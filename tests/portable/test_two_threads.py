"""Two threads, each with a model of its own."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import reftorch as torch
import small_models


@pytest.fixture(autouse=True)
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def programs():
    """Each trains, and between its steps evaluates without recording."""
    torch.manual_seed(0)
    made = [
        (small_models.mlp(), small_models.examples(8, 16)),
        (small_models.Transformer(width=8), small_models.tokens(2, 6)),
    ]

    def program(model, data, meet):
        step, seen = small_models.trainer(model), []
        for _ in range(6):
            meet()
            seen.append(step(*data))
            with torch.no_grad():
                out = model(data[0])
            seen += [out.requires_grad, out.tolist()]
        return seen

    return [lambda meet, pair=pair: program(*pair, meet) for pair in made]


def test_they_get_what_each_would_alone():
    barrier = threading.Barrier(2, timeout=120)
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda program: program(barrier.wait), programs()))
    alone = [program(lambda: None) for program in programs()]
    assert together == alone
    assert all(seen[-3] < seen[0] and seen[1] is False for seen in together)
