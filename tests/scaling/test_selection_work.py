"""On the cpu, a selection sorts only what it returns, and a scan or scatter is one pass."""

import sys
import tracemalloc

import pytest

import reftorch as torch


def ready(idiom, n):
    """The idiom as a function, after a first run that fills the caches."""
    torch.manual_seed(0)
    x = torch.randn(n, device="cpu")
    names = {"torch": torch, "x": x, "inf": float("inf"), "totals": x.new_zeros(10)}
    names |= {"masked": x.masked_fill(x < 4, -names["inf"]), "groups": (x.abs() * 9).long() % 10}
    code = compile(idiom, "<idiom>", "eval")
    eval(code, names)
    return lambda: eval(code, names)


def peak_bytes(run):
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def calls(run):
    events = []
    before = sys.getprofile()
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        run()
    finally:
        sys.setprofile(before)
    return events.count("call")


@pytest.mark.parametrize(
    "idiom",
    ["x.topk(50)", "masked.topk(50)", "x.view(10, -1).topk(5, 1, False)", "x.kthvalue(9)"],
)
def test_a_selection_has_no_index_for_every_element(idiom):
    n = 100_000
    assert peak_bytes(ready(idiom, n)) < 4 * n  # an index takes 8 bytes


@pytest.mark.parametrize("p", ["1", "3", "inf"])
def test_cdist_holds_few_of_its_differences(p):
    run = ready(f"torch.cdist(x.view(500, 100), x.view(500, 100), {p})", 50_000)
    assert peak_bytes(run) < 12e6 + 2e6 * torch.get_num_threads()  # all the differences take 100 MB


@pytest.mark.parametrize(
    "idiom",
    [
        "x.cummax(0)",
        "x.logcumsumexp(0)",
        "totals.scatter_reduce(0, groups, x, 'amax')",
        "totals.scatter_reduce(0, groups, x, 'prod')",
        "torch.searchsorted(x, totals)",
    ],
)
def test_steps_do_not_grow_with_the_length(idiom):
    assert calls(ready(idiom, 100_000)) == calls(ready(idiom, 10_000))
