"""Reductions, scans, histograms and sorts fill a large GPU, and no work-item runs for long."""

from typing import NamedTuple

import pytest

import reftorch as torch
from reftorch.base import dtypes
from reftorch.nn import functional as F

pytestmark = pytest.mark.parametrize("tally", ["gpu"], indirect=True)

FULL = 100_000  # work-items
LONGEST_RUN = 1024  # turns of a loop


class Launch(NamedTuple):
    name: str
    threads: int
    run: int


def longest_run(code, given):
    """The most turns that a work-item takes over its elements, from the launch's arguments."""
    if "steps" in given:  # a formula with reductions
        members = code.group_size if "member" in code.source() else 1
        return -(-min(given["span"], given["steps"]) // members)
    if code.name in ("span_totals", "running_totals", "level_totals"):
        return given.get("span") or given["length"]
    if code.name == "combine_runs":  # if all the indices are equal
        count, span, turns = given["count"], given.get("span"), 0
        while span and count >= span:
            count, turns = count // span, turns + 2 * span
        return turns + count
    if code.name == "merge_by_rank":
        return given["group"] // given["run"] * given["run"].bit_length()
    if code.name == "merge_runs":
        return given["piece"] + given["run"].bit_length()
    if code.name == "find_places":
        return given["length"].bit_length()
    assert code.source().count("for (") == 1 and "while" not in code.source(), code.name
    return given["share"]


@pytest.fixture
def launches(tally):
    """Gives the launches of a call, without the pointwise ones. Arrays take no memory."""
    driver, seen = tally.backend.device.driver, []

    def record(code, groups, size, arguments):
        values, given = iter(arguments), {}
        for parameter in code.parameters:
            given[parameter.name] = next(values)
            if parameter.is_array:
                next(values)  # its offset
        seen.append(Launch(code.name, groups * size, longest_run(code, given)))

    driver.allocate = driver.upload = lambda size: object()
    driver.compile, driver.launch = lambda code: code, record

    def of(function, *arguments, pointwise=False):
        seen.clear()
        function(*arguments)
        return [launch for launch in seen if pointwise or launch.run > 1]

    return of


def indices(count):
    return torch.zeros(count, dtype=torch.int64)


@pytest.mark.parametrize(
    ("idiom", "threads", "run", "count"),
    [
        ("torch.empty(2**20).sum()", FULL, 8, 2),
        ("torch.empty(4096, 768).sum(0)", FULL, 24, 2),
        ("torch.empty(1, 50_257).softmax(1)", 50_257 // 4, 4, 5),
        ("torch.empty(1, 50_257).argmax(1)", 50_257 // 4, 4, 6),
        ("indices(10**7).bincount(minlength=10)", FULL, LONGEST_RUN, 12),
        ("torch.empty(10**7).cumprod(0)", FULL, 32, 9),
    ],
)
def test_five_that_could_be_left_to_a_few_threads(launches, idiom, threads, run, count):
    names = {"torch": torch, "indices": indices}
    found = launches(eval, idiom, names)
    longest = max(found, key=lambda launch: launch.threads * launch.run)
    assert longest.threads >= threads and max(launch.run for launch in found) <= run
    made = len(launches(eval, idiom.partition(").")[0] + ")", names, pointwise=True))
    assert len(launches(eval, idiom, names, pointwise=True)) - made <= count


ALONG_A_DIMENSION = {
    "sum": torch.sum,
    "var": torch.var,
    "softmax": torch.softmax,
    "argmax": torch.argmax,
    "cumsum": torch.cumsum,
    "cumprod": torch.cumprod,
    "cummax": torch.cummax,
    "cummin": torch.cummin,
    "logcumsumexp": torch.logcumsumexp,
    "sort": torch.sort,
    "median": torch.median,
    "topk": lambda x, dim: x.topk(3, dim),
    "kthvalue": lambda x, dim: x.kthvalue(2, dim),
}
SCATTERS = {
    "bincount": lambda n: indices(n).bincount(minlength=10),
    "weighted bincount": lambda n: indices(n).bincount(torch.empty(n), 1000),
    "histc": lambda n: torch.empty(n).histc(100, 0, 1),
    "fine histc": lambda n: torch.empty(n).histc(10_000, 0, 1),
    "scatter_reduce": lambda n: torch.empty(500).scatter_reduce(
        0, indices(n), torch.empty(n), "amax"
    ),
    "embedding": lambda n: F.embedding(
        indices(n // 64), torch.empty(1000, 64, requires_grad=True)
    ).backward(torch.empty(n // 64, 64)),
    "nonzero": lambda n: torch.empty(n).nonzero(),
}


def check_spread(found, elements):
    """Every run is bounded, and there are as many work-items as the input can feed."""
    assert max(launch.run for launch in found) <= LONGEST_RUN
    assert max(launch.threads for launch in found) >= min(FULL // 2, elements // 64)


@pytest.mark.parametrize("name", ALONG_A_DIMENSION)
def test_lines_of_any_shape(launches, name):
    for elements in (10**5, 10**6, 10**7, 10**8):
        for other in (1, 3, 1000, elements // 10):
            for shape, dim in [((other, elements // other), 1), ((elements // other, other), 0)]:
                check_spread(launches(ALONG_A_DIMENSION[name], torch.empty(shape), dim), elements)


@pytest.mark.parametrize("name", SCATTERS)
def test_all_values_in_one_bin(launches, name):
    for elements in (10**5, 10**6, 10**7, 10**8):
        check_spread(launches(SCATTERS[name], elements), elements)


@pytest.mark.parametrize("dtype", [dtypes.float32, dtypes.bfloat16], ids=str)
@pytest.mark.parametrize("width", [10, 65, 768, 2304, 3072, 4000, 50_257])
def test_a_column_sum_or_mean_takes_two_launches(launches, width, dtype):
    x = torch.empty(4096, width, dtype=dtype)
    assert len(launches(x.sum, 0, pointwise=True)) <= 2
    assert len(launches(x.mean, 0, pointwise=True)) <= 2


@pytest.mark.parametrize("width", [64, 768, 50_257, 200_000])
def test_rows_that_fill_the_device_take_one_launch(launches, width):
    x = torch.empty(4096, width)
    for reduce in (x.sum, x.softmax):
        (launch,) = launches(reduce, 1, pointwise=True)
        assert launch.threads >= FULL


def test_a_layer_norm_takes_one_launch_forward_and_three_backward(launches):
    x, grad = torch.empty(4, 1024, 768, requires_grad=True), torch.empty(4, 1024, 768)
    layer = torch.nn.LayerNorm(768)
    assert len(launches(layer, x, pointwise=True)) == 1
    wanted = [x, *layer.parameters()]
    assert len(launches(torch.autograd.grad, layer(x), wanted, grad, pointwise=True)) <= 3


@pytest.mark.parametrize(("length", "most"), [(50_257, 3), (10**7, 5)])
def test_a_few_of_many_take_fewer_passes_than_a_sort(launches, length, most):
    x = torch.empty(1, length)
    for few in (lambda: x.topk(50), lambda: x.kthvalue(3), lambda: x.kthvalue(length - 3)):
        assert len(launches(few)) <= most < len(launches(x.sort))
