"""The one place where something can come between a program and its operators.

`autocast` casts the operands of calls here. Observers, such as `explain.trace`, watch the calls
and the backward pass. Each thread has its own. With neither, a call pays for one test of `is_on`.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from reftorch.core.graph import Gradients, Node

Body = Callable[[Sequence[Any], dict[str, Any]], Any]  # takes the arguments and the keywords
Caster = Callable[[str, Body, Sequence[Any], dict[str, Any]], Any]


class Call(NamedTuple):
    """A call of a public function. `function(*args, **kwargs)` would make it again."""

    name: str
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]


class Observer:
    """Watches a program. Each method calls `proceed` once, and returns what that gave.

    The calls that an operator, a derivative rule or an observer makes itself are not shown.
    """

    def call(self, call: Call, proceed: Callable[[], Any]) -> Any:
        """Around a call that the program makes."""
        return proceed()

    def backward(self, node: Node, grads: Gradients, proceed: Callable[[], Gradients]) -> Gradients:
        """Around a node, which turns the `grads` of its outputs into one for each of its edges.

        Those are not yet un-broadcast. An `AccumulateGrad` adds to its leaf's `.grad` instead.
        """
        return proceed()


class _Interception(threading.local):
    is_on = False
    caster: Caster | None = None
    observers: tuple[Observer, ...] = ()  # the first is the outermost
    is_inside = False  # whether an observed call or node is running

    def set_caster(self, caster: Caster | None) -> None:
        self.caster = caster
        self.is_on = caster is not None or bool(self.observers)

    def set_observers(self, observers: tuple[Observer, ...]) -> None:
        self.observers = observers
        self.is_on = self.caster is not None or bool(observers)


interception = _Interception()


@contextlib.contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Show `observer` what this thread does within the block."""
    interception.set_observers((*interception.observers, observer))
    try:
        yield
    finally:
        interception.set_observers(tuple(o for o in interception.observers if o is not observer))


def run_call(call: Call, body: Body) -> Any:
    """Make a call, past the observers and then the caster."""

    def run() -> Any:
        kwargs = dict(call.kwargs)  # the body takes some out
        if interception.caster is None:
            return body(call.args, kwargs)
        return interception.caster(call.name, body, call.args, kwargs)

    if interception.is_inside or not interception.observers:
        return run()
    return _within([functools.partial(o.call, call) for o in interception.observers], run)


def run_node(node: Node, grads: Gradients, run: Callable[[], Gradients]) -> Any:
    """Run a node of the backward pass, past the observers."""
    watchers = [functools.partial(o.backward, node, grads) for o in interception.observers]
    return _within(watchers, run)


def _within(watchers: Sequence[Callable[..., Any]], run: Callable[[], Any]) -> Any:
    for watcher in reversed(watchers):
        run = functools.partial(watcher, run)
    was_inside, interception.is_inside = interception.is_inside, True
    try:
        return run()
    finally:
        interception.is_inside = was_inside
