"""Views, copies, and other operators that only move values."""

from reftorch.base.shapes import Shape, replaced
from reftorch_conformance.case import Call, call
from reftorch_conformance.draws import Draw
from reftorch_conformance.samples.table import declare, distinct
from reftorch_conformance.tolerances import EXACT


def reshape(d: Draw) -> Call:
    return call(x := d.tensor(), x.shape[::-1])


def like_reversed(d: Draw) -> Call:
    return call(x := d.tensor(), d.tensor(x.shape[::-1]))


def _stretched(d: Draw) -> tuple[Shape, Shape]:
    shape = d.shape()
    return d.stretching_to(shape), (2, *shape)


def expand(d: Draw) -> Call:
    small, large = _stretched(d)
    return call(d.tensor(small), large)


def expand_as(d: Draw) -> Call:
    return call(*[d.tensor(shape) for shape in _stretched(d)])


def two_dims(d: Draw) -> Call:
    return call(x := d.tensor(), d.dim(x), 0)


def unflatten(d: Draw) -> Call:
    return call(d.tensor([d.small(), d.size * 2]), 1, (d.size, 2))


def select(d: Draw) -> Call:
    x = d.tensor(d.shape(1))
    return call(x, dim := d.dim(x), d.between(-x.shape[dim], x.shape[dim] - 1))


def narrow(d: Draw) -> Call:
    x = d.tensor(d.shape(1))
    dim = d.dim(x)
    return call(x, dim, start := x.shape[dim] // 3, (x.shape[dim] - start + 1) // 2)


def unfold(d: Draw) -> Call:
    x = d.tensor(d.shape(1))
    return call(x, dim := d.dim(x), min(3, x.shape[dim]), d.small())


def as_strided(d: Draw) -> Call:
    x = distinct(d.tensor([3 * d.size + 9]))
    return call(x, (2, d.size), (d.between(0, 3), d.between(1, 3)), d.between(3, 5))


def split(d: Draw) -> Call:
    x = d.tensor(d.shape(1))
    return call(x, x.shape[dim := d.dim(x)] // 3 + 1, dim)


def cat(d: Draw) -> Call:
    x = d.tensor(d.shape(1))
    dim = d.dim(x) % x.ndim
    others = [d.tensor(replaced(x.shape, dim, size)) for size in (d.pick(2, 0), d.small())]
    return call([others[0], x, others[1]], dim)


def alike(d: Draw) -> Call:
    return call([x := d.tensor(), d.tensor(x.shape), d.tensor(x.shape)])


def repeats(d: Draw) -> Call:
    return call(x := d.tensor(), tuple(d.small() for _ in range(x.ndim + 1)))


def repeat_interleave(d: Draw) -> Call:
    x = d.tensor(d.shape(1))
    dim = d.dim(x)
    return call(x, d.pick(2, d.index([x.shape[dim]], 3)), dim)


def copy(d: Draw) -> Call:
    return call(x := distinct(d.operand()), d.operand(x))


def pad(mode: str, d: Draw) -> Call:
    x = d.tensor([2, d.small() + 2, d.size + 2])
    widths = tuple(d.between(-1 if mode == "constant" else 0, 2) for _ in range(d.pick(2, 4)))
    return call(x, widths, mode, *([d.number()] if mode == "constant" else []))


declare("clone contiguous detach ravel flatten squeeze unsqueeze cpu T zero_", EXACT)
declare("tolist", EXACT, order=0)
declare("item __bool__ __float__ __int__ __index__", EXACT, lambda d: call(d.tensor(())), order=0)
declare("numpy __array__", EXACT, code="result = {first}.cpu().numpy().tolist()", order=0)
declare("reshape view resize_", EXACT, reshape)
declare("reshape_as view_as resize_as_", EXACT, like_reversed)
declare("expand broadcast_to", EXACT, expand)
declare("expand_as broadcast_tensors", EXACT, expand_as)
declare("transpose swapdims swapaxes movedim", EXACT, two_dims)
declare("permute", EXACT, lambda d: call(x := d.tensor(), d.order(x.ndim)))
declare("t", EXACT, lambda d: call(d.tensor(d.shape(0, 2))))
declare("mT", EXACT, lambda d: call(d.tensor(d.shape(2))))
declare("tril triu diagonal", EXACT, lambda d: call(d.tensor(d.shape(2)), d.between(-2, 2)))
declare("diag diag_embed", EXACT, lambda d: call(d.tensor(d.shape(1, 2, 33)), d.between(-2, 2)))
declare("unflatten", EXACT, unflatten)
declare("select", EXACT, select)
declare("narrow", EXACT, narrow)
declare("unfold", EXACT, unfold)
declare("as_strided", EXACT, as_strided)
declare("split", EXACT, split)
declare("chunk", EXACT, lambda d: call(x := d.tensor(d.shape(1)), 3, d.dim(x)))
declare("unbind", EXACT, lambda d: call(x := d.tensor(d.shape(1, limit=5)), d.dim(x)))
declare("__iter__", EXACT, lambda d: call(d.tensor([3, d.size])), code="result = list({first})")
declare("cat", EXACT, cat)
declare("stack", EXACT, lambda d: call(*alike(d).args, d.pick(0, -1)))
declare("hstack vstack dstack", EXACT, alike)
declare("meshgrid", EXACT, lambda d: call(d.tensor([d.size]), d.tensor([3]), indexing="xy"))
declare("flip", EXACT, lambda d: call(x := d.tensor(d.shape(1)), [d.dim(x)]))
declare("roll", EXACT, lambda d: call(x := d.tensor(d.shape(1)), d.between(-4, 4), d.dim(x)))
declare("tile repeat", EXACT, repeats)
declare("repeat_interleave", EXACT, repeat_interleave)
declare("copy_", EXACT, copy)
declare("fill_", EXACT, lambda d: call(d.tensor(), d.number()))
declare(
    "F.pad",
    EXACT,
    lambda d: pad("constant", d),
    lambda d: pad(d.pick("reflect", "replicate", "circular"), d),
)
declare(
    "__deepcopy__",
    EXACT,
    lambda d: call(d.tensor()),
    code="import copy\nresult = copy.deepcopy({first})",
    order=0,
)
declare("atleast_1d atleast_2d atleast_3d pin_memory", EXACT, lambda d: call(d.tensor()))
declare("column_stack", EXACT, alike)
declare("block_diag", EXACT, lambda d: call(d.tensor(d.shape(0, 2, 33)), d.tensor([2, 3])))
declare("cartesian_prod", EXACT, lambda d: call(d.tensor([d.size]), d.tensor([3])))
declare("diagflat", EXACT, lambda d: call(d.tensor(d.shape(0, 2, 17)), d.between(-2, 2)))
declare("flipud fliplr", EXACT, lambda d: call(d.tensor(d.shape(2))))
declare("rot90", EXACT, lambda d: call(d.tensor(d.shape(2)), d.between(-1, 3)))
declare("tensor_split", EXACT, lambda d: call(x := d.tensor(d.shape(1)), 3, d.dim(x)))
declare("hsplit vsplit dsplit", EXACT, lambda d: call(d.tensor(d.shape(3)), [1, d.size // 2]))
