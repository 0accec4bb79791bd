"""Matrix products."""

from reftorch_conformance.case import Call, call
from reftorch_conformance.draws import Draw
from reftorch_conformance.samples.table import declare
from reftorch_conformance.tolerances import COMPOUND, EXACT, SERIAL


def sizes(d: Draw) -> tuple[int, int, int]:
    """Rows, terms and columns. One is the plan's size; the others end just past some tile."""
    if d.size > 257:
        return d.small(), d.size, d.small()
    chosen = [d.size, d.pick(3, 2, 17, 65), d.pick(5, 2 if d.plan.uniform else 1, 7, 33)]
    m, k, n = (chosen[position] for position in d.order(3))
    return m, k, n


def mm(d: Draw) -> Call:
    m, k, n = sizes(d)
    return call(d.tensor([m, k]), d.tensor([k, n]))


def square(d: Draw) -> Call:
    """All three sizes at once, so that there are many tiles in each direction."""
    size = d.upto(261)
    return call(d.tensor([size, size + 1]), d.tensor([size + 1, size]))


def bmm(d: Draw) -> Call:
    (m, k, n), batch = sizes(d), d.small()
    return call(d.tensor([batch, m, k]), d.tensor([batch, k, n]))


def mv(d: Draw) -> Call:
    m, k, _ = sizes(d)
    return call(d.tensor([m, k]), d.tensor([k]))


def matmul(d: Draw) -> Call:
    m, k, n = sizes(d)
    left, right = d.pick(
        ([2, m, k], [k, n]),
        ([2, 1, m, k], [3, k, n]),
        ([m, k], [2, k, n]),
        ([k], [2, k, n]),
        ([2, m, k], [k]),
    )
    return call(d.tensor(left), d.tensor(right))


def added(d: Draw, product: Call) -> Call:
    a, b = product.args
    shape = (*a.shape[:-1], *b.shape[-1:]) if b.ndim > 1 else a.shape[:-1]
    return call(d.tensor(d.stretching_to(shape)), a, b, beta=d.pick(1, 2, 0), alpha=d.pick(1, 3))


def addbmm(d: Draw) -> Call:
    a, b = bmm(d).args
    return call(d.tensor(d.stretching_to((a.shape[1], b.shape[2]))), a, b, beta=2, alpha=3)


def addr(d: Draw) -> Call:
    a, b = d.tensor([d.size]), d.tensor([d.small()])
    return call(d.tensor(d.stretching_to(a.shape + b.shape)), a, b, beta=d.pick(2, 0), alpha=3)


def far_apart(d: Draw) -> Call:
    """Distances by way of a product, which would lose the digits of close points."""
    a, b = (d.tensor([d.small(), d.upto(65)], palette="ordinary") for _ in range(2))
    return call(a, b.with_values(b.values + 8), 2, "use_mm_for_euclid_dist")


def rows(d: Draw) -> Call:
    """Two matrices whose rows are equally long."""
    m, k, n = sizes(d)
    return call(d.tensor([m, k]), d.tensor([n, k]))


def linear(d: Draw) -> Call:
    m, k, n = sizes(d)
    return call(d.tensor(d.pick([m, k], [2, m, k])), d.tensor([n, k]), d.pick(d.tensor([n]), None))


def einsum(d: Draw) -> Call:
    return call(d.pick("bij,bjk->bik", "bij,bjk->ki", "...ij,...jk"), *bmm(d).args)


declare("mm", SERIAL, mm, square)
declare("bmm", SERIAL, bmm)
declare("mv", SERIAL, mv)
declare("matmul", SERIAL, matmul)
declare("__rmatmul__", SERIAL, lambda d: call(*reversed(mm(d).args)))
declare("dot", SERIAL, lambda d: call(d.tensor([d.size]), d.tensor([d.size])))
declare("outer", EXACT, lambda d: call(d.tensor([d.size]), d.tensor([d.small()])))
declare("addmm", COMPOUND, lambda d: added(d, mm(d)))
declare("addmv", COMPOUND, lambda d: added(d, mv(d)))
declare("baddbmm", COMPOUND, lambda d: added(d, bmm(d)))
declare("F.linear", COMPOUND, linear)
declare("einsum", COMPOUND, einsum)
declare("tensordot", SERIAL, lambda d: call(*mm(d).args, 1))
declare("addbmm", COMPOUND, addbmm)
declare("addr", COMPOUND, addr)
declare("inner", SERIAL, rows)
declare("kron", EXACT, lambda d: call(d.tensor(), d.tensor([2, 3])))
declare("cdist", COMPOUND, lambda d: call(*rows(d).args, d.pick(2, 1, 3)))
declare("cdist:manhattan", COMPOUND, lambda d: call(*rows(d).args, 1), order=0)
declare("cdist:product", COMPOUND, far_apart)
