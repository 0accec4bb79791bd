"""In-place writes.

`x.mul_(y)` computes `x * y` as usual, and then assigns the result to x. The graph never sees a
mutation: from then on x simply has the result's history. A write to a view changes part of its
base, so the base gets a new history, and every view later derives its own from that:

    v = base[1:3]
    v.mul_(y)            old base ──────────────────► CopySlices ──► base ──► v
                            └──► old v ──► mul ───────────┘
"""

from collections.abc import Callable, Sequence
from typing import Any

from reftorch.base import errors
from reftorch.base.shapes import Shape
from reftorch.compute.formula import Array
from reftorch.core.bounds import known_bounds
from reftorch.core.creation import filled
from reftorch.core.graph import Edge, Edges, Gradients, Node, with_edge
from reftorch.core.primitive import Primitive, primitive
from reftorch.core.record import gradient_edge, history, record, set_history, will_record
from reftorch.core.regions import Region
from reftorch.core.tensor import Tensor, alias, point_at, wrap
from reftorch.core.transfer import array_as, clone


def prepare(operator: str, destination: Tensor, *sources: object) -> bool:
    """Get ready to record a write, or refuse it. Returns whether there is anything to record."""
    if not will_record(destination, *sources):
        return False
    check_history_allows_write(operator, destination)
    if destination._view is not None and destination.requires_grad:
        # The old values are the base's, so hooks on the views in between must not see a gradient.
        destination._view.derive(destination)
    return True


def check_history_allows_write(operator: str, destination: Tensor) -> None:
    """Refuse a write, about to be recorded, that would lose a gradient."""
    view = destination._view
    if view is not None and view.restriction:
        raise view.refusal(f"is being modified inplace by {operator} with grad mode on")
    if not destination.requires_grad:
        return
    if view is not None and view.base._edge is None:
        what = "a view of a leaf Variable"
    elif history(destination) is None:
        what = "a leaf Variable"
    else:
        return
    raise errors.autograd(
        f"{operator}: {what} that requires grad is being used in an in-place operation",
        "a weight update must not be recorded: put it inside `with torch.no_grad():`",
        "for anything else, write to a clone()",
    )


def check_own_cells(operator: str, destination: Tensor) -> None:
    if destination._strides is not None and destination._layout.is_expanded():
        raise errors.runtime(
            operator,
            "more than one element of the written-to tensor refers to a single memory location; "
            "clone() it first",
        )


def check_no_partial_overlap(operator: str, destination: Tensor, source: Tensor) -> None:
    """An element may be computed from its own old value, but not from another that is written."""
    a, b = source._layout, destination._layout
    if a != b and a.overlaps(b) and (a.offset, a.end, a.strides) != (b.offset, b.end, b.strides):
        check_no_overlap(operator, destination, source)


def check_no_overlap(operator: str, destination: Tensor, source: Tensor) -> None:
    if destination._storage is source._memory and source._layout.overlaps(destination._layout):
        raise errors.runtime(
            operator,
            "some elements of the input tensor and the written-to tensor refer to a single "
            "memory location; clone() the input first",
        )


def check_write(operator: str, destination: Tensor, sources: Sequence[object]) -> bool:
    """Refuse a write that would be ambiguous or lose a gradient. Returns whether it is recorded."""
    is_recorded = prepare(operator, destination, *sources)
    check_own_cells(operator, destination)
    storage = destination._storage
    for source in sources:
        if isinstance(source, Tensor) and source._memory is storage:
            check_no_partial_overlap(operator, destination, source)
    return is_recorded


def snapshot(tensor: Tensor) -> Tensor:
    """A copy that stands in the graph for `tensor` as it is now, before a write changes it."""
    return with_edge(clone(alias(tensor)), gradient_edge(tensor))


def _assign(destination: Tensor, result: Tensor, is_new: bool = True) -> Tensor:
    """Give `destination` the values and history of `result`, which has its shape, dtype and device.

    `is_new` promises that nothing else uses `result`'s array.
    """
    # Saved-tensor hooks may have kept it all the same.
    is_packed = result._edge is not None and not isinstance(result._edge.node.saved, (list, tuple))
    bounds = known_bounds(result) if result._memory and _is_whole(destination) else None
    store(destination, result._array, is_new and not is_packed)
    if bounds is not None:
        destination._storage.bounds = bounds
    return destination


def _hand_over_history(assign: Primitive, args: Sequence[Any], destination: Tensor) -> None:
    edge = args[1]._edge
    if edge is None:
        return
    rewrite_history(destination, edge)
    node, output = edge.node, (edge.node.saved_outputs or {}).get(edge.output)
    if output is not None and any(x is output for x, _, _ in node.versions):
        # The output now lives in `destination`, so that is where a later write would spoil it.
        others = [entry for entry in node.versions if entry[0] is not output]
        point_at(output, destination)
        output._writes, destination._counter.is_saved = destination._counter, True
        node.versions = [*others, (output, destination._counter, destination._version)]


assign: Callable[..., Tensor] = Primitive("assign", _assign, record=_hand_over_history)


def overwrite(destination: Tensor, source: Tensor) -> Tensor:
    """Write `source` into all of `destination`, broadcasting and casting it."""
    is_alike = source._shape == destination._shape and source._dtype is destination._dtype
    if not is_alike or will_record(destination, source):
        source = overwritten(destination, source)
    return assign(destination, source, False)


def _zeros(grad: Tensor, old_shape: Shape) -> Tensor:
    return filled(old_shape, 0, grad._dtype, grad._backend)


@primitive(value=lambda grad: grad, old=_zeros, conjugate=False)
def with_zero_gradient(value: Tensor, old: Tensor) -> Tensor:
    """`value`, joined to the graph of a tensor that it doesn't depend on, as PyTorch joins it."""
    return alias(value)


@primitive("copy", old=_zeros, source=lambda grad: grad, conjugate=False)
def overwritten(old: Tensor, source: Tensor) -> Tensor:
    """`source` in the shape and dtype of `old`, ready to be assigned to it. It is not a copy."""
    backend, array = old._backend, array_as(source, old._dtype)
    if source._shape != old._shape:
        array = backend.xp.broadcast_to(array, old._shape)
    return wrap(array, old._dtype, backend)


@primitive("set_")
def rebind(tensor: Tensor, source: Tensor) -> Tensor:
    """Make `tensor` show `source`'s memory, in `source`'s layout. That counts as a write."""
    point_at(tensor, source)
    tensor._counter.bump()
    return tensor


def _is_whole(tensor: Tensor) -> bool:
    """Whether the tensor is all of its storage, and no view of that has been read yet."""
    storage = tensor._storage
    return not storage.is_flat and tensor._generation == storage.generation


def store(destination: Tensor, array: Array, is_new: bool = True) -> None:
    """Change `destination`'s values, and count the write."""
    storage = destination._memory or destination._storage
    if is_new and _is_whole(destination):
        storage.replace(array)
        destination._cached, destination._generation = array, storage.generation
    else:
        storage.write(destination._layout, array)
    (destination._writes or destination._counter).bump()


def record_write(primitive: Primitive, args: tuple[Any, ...], destination: Tensor) -> None:
    """How a primitive that writes to its first argument is recorded: as if its result were new."""
    result = alias(destination)
    record(primitive, args, result)
    assert result._edge is not None
    rewrite_history(destination, result._edge)
    if destination._view is not None:  # `record` derived it from the base's old history
        destination._view.derive(destination)


def rewrite_history(destination: Tensor, edge: Edge) -> None:
    """Declare that the values just written to `destination` came along `edge`."""
    if destination._view is None:
        set_history(destination, edge.node, edge.output)
    else:
        set_history(destination._view.base, CopySlices(destination._view.base, destination, edge))
        history(destination)


class CopySlices(Node):
    """A base after a write to its view: the old base outside the view, and new values inside."""

    def __init__(self, base: Tensor, view: Tensor, values: Edge) -> None:
        super().__init__("CopySlices", [gradient_edge(base), values])
        self.whole, self.part = Region.of(base), Region.of(view)
        self.holds_data = True  # as PyTorch's does, so a second backward pass is refused alike

    def backward(self, grads: Gradients, needed: Edges) -> Gradients:
        (grad,), (base, values) = grads, needed
        assert grad is not None
        outside = None if base is None else self.whole.erase(grad, self.part)
        return [outside, None if values is None else self.whole.share(grad, self.part)]
