"""Why backward cannot go on, told from the few facts that the forward pass leaves behind."""

from collections.abc import Sequence
from typing import Any

from reftorch.base import errors, frames
from reftorch.core.grad_mode import mode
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


def note_cuts(operator: str, result: Any, arguments: Sequence[Any]) -> None:
    """`_note_cut`, for whatever an operator returns."""
    for part in result if isinstance(result, tuple) else (result,):
        if isinstance(part, Tensor) and not part._requires_grad:
            _note_cut(operator, part, arguments)


def _note_cut(operator: str, result: Tensor, arguments: Sequence[Any]) -> None:
    """Remember why `result`, which needs no gradient, is not connected to its arguments' graph."""
    for argument in reversed(arguments):
        if type(argument) is list and argument:
            argument = argument[0]
        if isinstance(argument, Tensor):
            if argument._requires_grad:
                result._cut = operator if mode.recording else NO_GRAD
                return
            result._cut = argument._cut or result._cut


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


def overwritten(node: Node, tensor: Tensor, version: int, is_output: bool) -> RuntimeError:
    writer = tensor._counter.last_write
    facts = [
        f"saved by: {node._name}, as its {'output' if is_output else 'input'}, "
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


def already_freed(node: Node, root_is_newer: bool = False) -> RuntimeError:
    problem = "Trying to backward through the graph a second time"
    if root_is_newer:
        hint = (
            "this result builds on a tensor from the graph of an earlier step, such as a recurrent "
            "state or a running total. Detach it between steps: state = state.detach(). "
            "retain_graph=True is not the fix for that, since the graph would grow with each step"
        )
    else:
        hint = "add up the losses and call backward once, or pass retain_graph=True the first time"
    return errors.autograd(problem, hint, facts=[f"{node._name} has freed what it saved"])
