"""Calling a module: its `forward`, with users' hooks before and after."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from reftorch.base import errors
from reftorch.core.hooks import Hooks, RemovableHandle
from reftorch.nn.modules import whereabouts
from reftorch.nn.modules.whereabouts import Arguments


@dataclass
class _Hook:
    """A user's function, given the keyword arguments only if it asked for them."""

    function: Callable[..., Any]
    with_kwargs: bool
    always_call: bool = False

    def __call__(self, module: "Calling", arguments: Arguments, *output: Any) -> Any:
        return self.function(module, *(arguments if self.with_kwargs else arguments[:1]), *output)


class Calling:
    _forward_pre_hooks: Hooks
    _forward_hooks: Hooks

    def __init__(self) -> None:
        self._forward_pre_hooks, self._forward_hooks = Hooks(), Hooks()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What the module computes. Every subclass defines it."""
        own = [name for name in vars(type(self)) if name != "forward"]
        hints = [f"is {name} misspelt?" for name in difflib.get_close_matches("forward", own, 1)]
        if hasattr(self, "__len__"):
            hints.append(
                "a list or dict of layers can't be called: loop over it, or use Sequential"
            )
        raise errors.unsupported(type(self).__name__, "the module has no forward method", *hints)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        previous_output = whereabouts.latest.output
        try:
            if self._forward_pre_hooks or self._forward_hooks:
                output = self._call_with_hooks((args, kwargs))
            else:
                output = self.forward(*args, **kwargs)
        except Exception as error:
            whereabouts.locate(error, self, (args, kwargs), previous_output)
            raise
        whereabouts.note_output(self, output)
        return output

    def _call_with_hooks(self, arguments: Arguments) -> Any:
        waiting, output = list(self._forward_hooks.values()), None
        try:
            for hook in list(self._forward_pre_hooks.values()):
                arguments = _new_arguments(hook, hook(self, arguments), arguments)
            output = self.forward(*arguments[0], **arguments[1])
            while waiting:
                replacement = waiting.pop(0)(self, arguments, output)
                output = output if replacement is None else replacement
            return output
        finally:
            for hook in waiting:  # some are left only after an error
                if isinstance(hook, _Hook) and hook.always_call:
                    hook(self, arguments, output)

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. It may return new arguments."""
        return _register(self._forward_pre_hooks, _Hook(hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. It may return a new output."""
        return _register(self._forward_hooks, _Hook(hook, with_kwargs, always_call), prepend)


def _register(hooks: Hooks, hook: _Hook, prepend: bool) -> RemovableHandle:
    handle = RemovableHandle(hooks, hook)
    hooks.move_to_end(handle.id, last=not prepend)
    return handle


def _new_arguments(hook: object, returned: Any, old: Arguments) -> Arguments:
    if returned is None:
        return old
    if not (isinstance(hook, _Hook) and hook.with_kwargs):
        return returned if isinstance(returned, tuple) else (returned,), old[1]
    if not isinstance(returned, tuple) or len(returned) != 2:
        problem = "a hook with_kwargs must return None or (args, kwargs)"
        raise errors.runtime("register_forward_pre_hook", problem)
    return returned
