"""A module's backward hooks, which see the gradients that enter and leave one call.

An identity node goes into the graph on either side of `forward`, and its backward runs the hooks:

    args ──► identity ──► forward ──► identity ──► output
             hooks                    pre-hooks
"""

import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from reftorch.autograd.function import Function
from reftorch.base import errors
from reftorch.core.graph import Edges, Gradients, Node
from reftorch.core.record import will_record
from reftorch.core.tensor import Tensor

Hook = Callable[..., Any]
Watcher = Callable[[tuple[Any, ...]], Gradients]


class BackwardHookFunction(Function):
    """An identity whose backward passes the gradients through `watcher`."""

    @staticmethod
    def forward(ctx: Any, watcher: Watcher, zeros: bool, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.watcher = watcher
        ctx.set_materialize_grads(zeros)
        ctx.mark_non_differentiable(*[x for x in tensors if not x.requires_grad])
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Any, ...]:
        return None, None, *ctx.watcher(grads)


def _through_identity(values: Sequence[Any], watcher: Watcher, zeros: bool) -> tuple[Any, ...]:
    """`values` behind an identity node, whose backward gives `watcher` a gradient or None each.

    With `zeros`, a tensor that has no gradient gets zeros instead.
    """
    if not will_record(*values):
        return tuple(values)
    count, places = len(values), [n for n, x in enumerate(values) if isinstance(x, Tensor)]

    def watch(grads: tuple[Any, ...]) -> Gradients:
        by_place = dict(zip(places, grads))
        changed = watcher(tuple(by_place.get(place) for place in range(count)))
        return [changed[place] for place in places]

    tensors = BackwardHookFunction.apply(watch, zeros, *[values[place] for place in places])
    marked = dict(zip(places, tensors))
    return tuple(marked.get(place, value) for place, value in enumerate(values))


class WatchedCall:
    def __init__(self, module: object, pre_hooks: Sequence[Hook], hooks: Sequence[Hook]) -> None:
        self.module, self.pre_hooks, self.hooks = module, pre_hooks, hooks
        self.grad_output: tuple[Any, ...] | None = None  # kept until the inputs' node runs

    def enter(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self.input_count, self.inputs_have_grad = len(args), will_record(*args)
        return _through_identity(args, self._at_inputs, zeros=True)

    def leave(self, output: Any) -> Any:
        if isinstance(output, Tensor):
            return _through_identity([output], self._at_outputs, zeros=False)[0]
        if isinstance(output, tuple):
            return getattr(output, "_make", tuple)(
                _through_identity(output, self._at_outputs, zeros=False)
            )
        problem = f"the module returned a {type(output).__name__}, not a tensor or a tuple"
        warnings.warn(f"backward hooks will not be called: {problem}", stacklevel=4)
        return output

    def _at_outputs(self, grads: tuple[Any, ...]) -> Gradients:
        for hook in self.pre_hooks:
            grads = _replaced(grads, hook(self.module, grads))
        self.grad_output = grads
        if not self.inputs_have_grad:  # then backward never reaches the inputs' node
            self._at_inputs((None,) * self.input_count)
        return grads

    def _at_inputs(self, grads: tuple[Any, ...]) -> Gradients:
        grad_output, self.grad_output = self.grad_output, None
        if grad_output is not None:  # a double backward may reach only the inputs' node
            for hook in self.hooks:
                grads = _replaced(grads, hook(self.module, grads, grad_output))
        return grads


def watch_last_node(module: object, hooks: Sequence[Hook], output: Any) -> None:
    """The old kind of hook, which sees the inputs and outputs of the call's last operator only."""
    while isinstance(output, (tuple, list, dict)) and output:
        output = next(iter(output.values())) if isinstance(output, dict) else output[0]
    node: Any = output.grad_fn if isinstance(output, Tensor) else None
    if node is None:
        return
    # The node will hold the new `backward`, which therefore must not hold the node.
    reference, earlier = weakref.ref(node), vars(node).get("backward")

    def backward(grads: Gradients, needed: Edges) -> Gradients:
        own: Node = reference()  # type: ignore[assignment]
        results = tuple(
            earlier(grads, needed) if earlier else type(own).backward(own, grads, needed)
        )
        for hook in hooks:
            results = _replaced(results, hook(module, results, tuple(grads)))
        return results

    node.backward = backward


def _replaced(grads: tuple[Any, ...], returned: Any) -> tuple[Any, ...]:
    if returned is None:
        return grads
    if not isinstance(returned, (tuple, list)) or len(returned) != len(grads):
        problem = f"a backward hook must return None or a tuple of {len(grads)} gradients"
        raise errors.autograd(problem, "a single gradient goes in a tuple too: return (grad,)")
    for old, new in zip(grads, returned):
        if new is not None and getattr(new, "shape", ()) != getattr(old, "shape", None):
            raise errors.autograd("a backward hook has changed a gradient's shape, or added one")
    return tuple(returned)
