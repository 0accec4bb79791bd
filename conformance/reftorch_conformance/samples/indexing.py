"""Reading and writing at positions that tensors choose. Indices repeat, on purpose."""

from typing import Any

from reftorch.base import dtypes
from reftorch.base.shapes import replaced
from reftorch_conformance.case import Call, Data, call
from reftorch_conformance.draws import Draw
from reftorch_conformance.operators import Sample
from reftorch_conformance.samples.table import declare, distinct
from reftorch_conformance.tolerances import CHOICE, COMPOUND, EXACT


def _target(d: Draw) -> tuple[Data, int, int]:
    """A tensor, a dimension of it, and how many positions to choose there."""
    x = d.tensor(d.shape(1))
    dim = d.dim(x) % x.ndim
    return x, dim, d.pick(d.size + 2, d.small()) if x.shape[dim] else 0


def gather(d: Draw) -> Call:
    x, dim, count = _target(d)
    return call(x, dim, d.index(replaced(x.shape, dim, count), x.shape[dim]))


def take_along_dim(d: Draw) -> Call:
    x, dim, index = gather(d).args
    return call(x, index, dim)


def scatter(d: Draw) -> Call:
    x, dim, index = gather(d).args
    return call(x, dim, index, d.tensor(index.shape))


def scatter_reduce(*reductions: str) -> Sample:
    return lambda d: call(*scatter(d).args, d.pick(*reductions), include_self=d.flag())


def masked_scatter(d: Draw) -> Call:
    return call(x := d.tensor(), d.mask(d.stretching_to(x.shape)), d.tensor(x.shape))


def index_select(d: Draw) -> Call:
    x, dim, count = _target(d)
    return call(x, dim, d.index([count], x.shape[dim]))


def index_add(d: Draw) -> Call:
    x, dim, index = index_select(d).args
    return call(x, dim, index, d.tensor(replaced(x.shape, dim, index.shape[0])))


def index_put(d: Draw, accumulate: bool) -> Call:
    x = d.tensor([d.size + 1, d.small()])
    indices = tuple(d.index([d.size + 2], size, from_end=True) for size in x.shape)
    return call(x, indices, d.tensor([d.size + 2]), accumulate)


def _key(d: Draw, x: Data) -> Any:
    rows, columns = (d.index([d.size + 1], size, from_end=True) for size in x.shape[:2])
    stepped = slice(d.between(0, 2), None, d.small())
    return d.pick(
        (rows,),
        (rows, columns),
        (stepped, columns),
        (d.mask(x.shape[:2]),),
        (-1, None, stepped),
        (..., stepped),
    )


def getitem(d: Draw) -> Call:
    return call(x := d.tensor([d.size + 1, d.small(), 2]), _key(d, x))


def setitem(d: Draw) -> Call:
    x = distinct(d.tensor([d.size + 1, d.small(), 2]))
    return call(x, _key(d, x), d.pick(d.tensor([1]), d.number()))


def take(d: Draw) -> Call:
    x = d.tensor()
    return call(x, d.index([d.size + 1 if x.values.size else 0], x.values.size, from_end=True))


def embedding(d: Draw) -> Call:
    rows = d.pick(3, 17)
    return call(d.index(d.shape(), rows), d.tensor([rows, d.pick(2, 9)]), d.pick(None, 1))


def one_hot(d: Draw) -> Call:
    return call(d.data(d.rng.integers(0, 5, d.shape()), dtypes.int64), d.pick(-1, 7))


declare("gather", EXACT, gather)
declare("take_along_dim", EXACT, take_along_dim)
declare("scatter", EXACT, scatter)
declare("scatter_add", COMPOUND, scatter)
declare("scatter_reduce", COMPOUND, scatter_reduce("sum", "mean", "prod"))
declare("scatter_reduce:extremes", CHOICE, scatter_reduce("amax", "amin"))
declare("masked_scatter", EXACT, masked_scatter)
declare("unravel_index", EXACT, lambda d: call(d.tensor(), (3, 2, 5)))
declare("index_select", EXACT, index_select)
# A computed index has no known bounds, so the device checks it.
_COMPUTED = "x, dim, index = {all}\nresult = x.index_select(dim, index * 1)"
declare("index_select:computed", EXACT, index_select, code=_COMPUTED)
declare("index_add", COMPOUND, index_add)
declare("index_copy", EXACT, index_add)
declare("index_fill", EXACT, lambda d: call(*index_select(d).args, d.number()))
declare("index_put", EXACT, lambda d: index_put(d, accumulate=False))
declare("index_put:accumulate", COMPOUND, lambda d: index_put(d, accumulate=True))
declare("__getitem__", EXACT, getitem, getitem)
declare("__setitem__", EXACT, setitem, setitem)
declare("take", EXACT, take)
declare("masked_select nonzero argwhere", EXACT)
declare("F.embedding", EXACT, embedding)
declare("F.one_hot", EXACT, one_hot)
