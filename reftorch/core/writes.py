"""In-place writes.

`x.mul_(y)` computes `x * y` as usual, and then assigns the result to x. The graph never sees a
mutation: from then on x simply has the result's history. A write to a view changes part of its
base, so the base gets a new history, and every view later derives its own from that:

    v = base[1:3]
    v.mul_(y)            old base ──────────────────► CopySlices ──► base ──► v
                            └──► old v ──► mul ───────────┘
"""

from reftorch.base import errors
from reftorch.compute.formula import Array
from reftorch.core.graph import Edge
from reftorch.core.history import (
    OperatorNode,
    Rule,
    gradient_edge,
    history,
    save,
    set_history,
    will_record,
)
from reftorch.core.regions import Region
from reftorch.core.tensor import Tensor, wrap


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
    if source._storage is destination._storage:
        a, b = source._layout, destination._layout
        if (a.offset, a.end, a.strides) != (b.offset, b.end, b.strides):
            check_no_overlap(operator, destination, source)


def check_no_overlap(operator: str, destination: Tensor, source: Tensor) -> None:
    if source._storage is destination._storage and source._layout.overlaps(destination._layout):
        raise errors.runtime(
            operator,
            "some elements of the input tensor and the written-to tensor refer to a single "
            "memory location; clone() the input first",
        )


def snapshot(tensor: Tensor) -> Tensor:
    """A copy that stands in the graph for `tensor` as it is now, before a write changes it."""
    before = wrap(
        tensor._backend.cast(tensor._array, tensor.dtype, tensor.dtype),
        tensor.dtype,
        tensor._backend,
    )
    before._edge = gradient_edge(tensor)
    before._requires_grad = before._edge is not None
    return before


def assign(destination: Tensor, result: Tensor, is_new: bool = True) -> None:
    """Give `destination` the values and history of `result`, which has its shape, dtype and device.

    `is_new` promises that nothing else uses `result`'s array.
    """
    edge = result._edge
    store(destination, result._array, is_new)
    if edge is None:
        return
    rewrite_history(destination, edge)
    if isinstance(edge.node, OperatorNode) and edge.node.saved and "out" in edge.node.saved:
        # The output now lives in `destination`, so that is where a later write would spoil it.
        edge.node.saved["out"] = save(destination, output=0)


def store(destination: Tensor, array: Array, is_new: bool = True) -> None:
    """Change `destination`'s values, and count the write."""
    storage = destination._storage
    if is_new and not storage.is_flat and destination._generation == storage.generation:
        # No view has been read yet, and the destination is the whole storage: take the array.
        storage.replace(array)
        destination._cached, destination._generation = array, storage.generation
    else:
        storage.write(destination._layout, array)
    destination._counter.bump()


def rewrite_history(destination: Tensor, edge: Edge) -> None:
    """Declare that the values just written to `destination` came along `edge`."""
    if destination._view is None:
        set_history(destination, edge.node, edge.output)
        return
    base = destination._view.base
    part, whole = Region.of(destination), Region.of(base)
    rules = [
        Rule(lambda grad: whole.erase(grad, part)),
        Rule(lambda grad: whole.share(grad, part)),
    ]
    node = OperatorNode("CopySlices", [gradient_edge(base), edge], rules, {})
    node.holds_data = True  # as PyTorch's does, so a second backward pass is refused alike
    set_history(base, node)
    history(destination)
