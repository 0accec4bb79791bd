"""A small read or write costs the same in a tensor ten times as large."""

import tracemalloc

import pytest

import reftorch as torch

# `x` has the shape (n, 8, 16), and `rows` names three of its rows.
IDIOMS = [
    "x[rows]",
    "x[:, :4][rows]",
    "x.permute(0, 2, 1)[rows]",
    "x.transpose(0, 1)[:, rows]",
    "x[::2].index_select(0, rows)",
    "x[:, ::2].gather(0, index[:, :4])",
    "x[5]",
    "x[5].mul_(2)",
    "x.__setitem__(rows, values)",
    "x.index_copy_(0, rows, values)",
    "x.transpose(0, 2).index_copy_(2, rows, values.transpose(0, 2))",
    "x.index_fill_(0, rows, 1.0)",
    "x.index_add_(0, rows, values, alpha=2)",
    "x[:, :4].index_add_(0, rows, values[:, :4])",
    "x.index_put_((rows,), values, accumulate=True)",
    "x.scatter_(0, index, values)",
    "x.scatter_(0, index, 1.0, reduce='add')",
    "x.scatter_add_(0, index, values)",
    # These are recorded.
    "x.index_copy_(0, rows, learned)",
    "x.index_add_(0, rows, learned)",
    "x.index_fill_(0, rows, learned[0, 0, 0])",
    "x.__setitem__(rows, learned)",
    "x.__setitem__(5, learned[0])",
    "x[:, :4].scatter_add_(0, index[:, :4], learned[:, :4])",
]


def ready(idiom, n):
    """The idiom as a function, after a first run, in which a storage may be rearranged."""
    rows = torch.tensor([7, 2, 7])
    index = torch.tensor([[[row] * 16] * 8 for row in (7, 2, 7)])
    names = {
        "x": torch.zeros(n, 8, 16),
        "values": torch.ones(3, 8, 16),
        "learned": torch.ones(3, 8, 16, requires_grad=True),
        "rows": rows,
        "index": index,
    }
    code = compile(idiom, "<idiom>", "eval")
    eval(code, names)
    return lambda: eval(code, names)


@pytest.mark.parametrize("idiom", IDIOMS)
def test_bytes_allocated_on_the_cpu(idiom):
    def peak(n):
        with torch.device("cpu"):
            run = ready(idiom, n)
            tracemalloc.start()
            try:
                run()
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    assert peak(10_000) < 1.2 * peak(1_000) + 1_000


@pytest.mark.parametrize("idiom", IDIOMS)
def test_work_items_launched_on_a_device(tally, idiom):
    def work(n):
        run = ready(idiom, n)
        tally.launches.clear()
        run()
        return list(tally.launches)

    assert work(10_000) == work(1_000)
