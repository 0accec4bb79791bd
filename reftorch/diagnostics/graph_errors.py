"""Why backward cannot go on, told from the few facts that the forward pass leaves behind."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reftorch.base import errors, frames

if TYPE_CHECKING:
    from reftorch.core.graph import Node
    from reftorch.core.tensor import Tensor

NO_GRAD = "no_grad"
_KEEP_LOGITS = (
    "give the loss the raw outputs, such as logits to cross_entropy, and use {} to report"
)
_CUTS = {
    NO_GRAD: ("under no_grad or inference_mode", "compute it outside that block"),
    "detach": ("from the result of detach(), which drops the history", "leave out the detach()"),
    "data": ("from .data, which has no history", "leave out the .data"),
    "tensor": (
        "from a copy made by torch.tensor(...), which has no history",
        "use the tensor itself, or join several with torch.stack(...)",
    ),
    "grad": ("from the result of autograd.grad", "pass create_graph=True to that call"),
}
_DECISIONS = ("argmax", "argmin", "max", "min", "topk", "eq", "ne", "lt", "le", "gt", "ge")


def no_history(what: str, tensor: Tensor) -> RuntimeError:
    problem, cut = f"{what} does not require grad and does not have a grad_fn", tensor._cut
    if cut is None:
        hint = (
            "nothing that it came from requires grad. Look for requires_grad=False, or for a "
            "value that went through .item() or NumPy"
        )
        return errors.autograd(problem, hint)
    how = f"from the result of {cut}, which has no gradient and so cut it off from the graph"
    how, fix = _CUTS.get(cut, (how, _KEEP_LOGITS.format(cut) if cut in _DECISIONS else ""))
    return errors.autograd(problem, *filter(None, [fix]), facts=[f"it was computed {how}"])


def overwritten(node: Node, tensor: Tensor, version: int) -> RuntimeError:
    is_output = any(output is tensor for output in (node.saved_outputs or {}).values())
    writer = tensor._counter.last_write
    facts = [
        f"saved by: {node.step}, as its {'output' if is_output else 'input'}, "
        f"of shape {tensor._shape} and at version {version}",
        f"overwritten, and now at version {tensor._version}, by: {frames.quote(writer)}",
    ]
    if tensor._requires_grad and tensor._edge is None:
        hint = "it is a parameter: call backward() first, or run the forward pass again afterwards"
    else:
        hint = (
            "make a new tensor there (x = x + y for x += y; inplace=False), or write to a clone()"
        )
    problem = "a tensor needed for gradient computation has been modified by an inplace operation"
    return errors.autograd(problem, hint, facts=facts)


def already_freed(node: Node, root: Node | None = None) -> RuntimeError:
    problem = "Trying to backward through the graph a second time"
    if root is not None and root.birth > node.freed_at:
        hint = (
            "this result builds on a tensor from the graph of an earlier step, such as a recurrent "
            "state or a running total. Detach it between steps: state = state.detach(). "
            "retain_graph=True is not the fix for that, since the graph would grow with each step"
        )
    else:
        hint = "add up the losses and call backward once, or pass retain_graph=True the first time"
    return errors.autograd(problem, hint, facts=[f"{node.step} has freed what it saved"])
