"""Calling a module: its `forward`, with users' hooks before, after and in backward."""

import difflib
from typing import Any

from reftorch.base import errors
from reftorch.core.hooks import Flags, Hooks, RemovableHandle
from reftorch.diagnostics import error_location
from reftorch.diagnostics.error_location import Arguments
from reftorch.nn.modules.backward_hooks import Hook, WatchedCall, watch_last_node
from reftorch.nn.modules.members import hidden_layers


class Calling:
    def __init__(self) -> None:
        # Pickled models carry these names, so they are PyTorch's.
        self._forward_pre_hooks, self._forward_hooks = Hooks(), Hooks()
        self._backward_pre_hooks, self._backward_hooks = Hooks(), Hooks()
        self._forward_pre_hooks_with_kwargs = Flags()
        self._forward_hooks_with_kwargs, self._forward_hooks_always_called = Flags(), Flags()
        self._is_full_backward_hook: bool | None = None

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
        previous_output = error_location.latest.output
        try:
            if (
                self._forward_pre_hooks
                or self._forward_hooks
                or self._backward_pre_hooks
                or self._backward_hooks
            ):
                output = self._call_with_hooks(args, kwargs)
            else:
                output = self.forward(*args, **kwargs)
        except Exception as error:
            error_location.locate(error, self, (args, kwargs), previous_output, hidden_layers)
            raise
        error_location.note_output(self, output)
        return output

    def _call_with_hooks(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        waiting, output, watched = list(self._forward_hooks.items()), None, self._watched_call()
        try:
            for key, hook in list(self._forward_pre_hooks.items()):
                args, kwargs = self._run_pre_hook(key, hook, args, kwargs)
            args = watched.enter(args) if watched else args
            output = self.forward(*args, **kwargs)
            while waiting:
                output = self._run_hook(*waiting.pop(0), (args, kwargs), output)
        finally:
            for key, hook in waiting:  # some are left only after an error
                if key in self._forward_hooks_always_called:
                    self._run_hook(key, hook, (args, kwargs), output)
        output = watched.leave(output) if watched else output
        if self._backward_hooks and not self._is_full_backward_hook:
            watch_last_node(self, list(self._backward_hooks.values()), output)
        return output

    def _watched_call(self) -> WatchedCall | None:
        pre_hooks = list(self._backward_pre_hooks.values())
        hooks = list(self._backward_hooks.values()) if self._is_full_backward_hook else []
        return WatchedCall(self, pre_hooks, hooks) if pre_hooks or hooks else None

    def _run_pre_hook(
        self, key: int, hook: Hook, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Arguments:
        with_kwargs = key in self._forward_pre_hooks_with_kwargs
        returned = hook(self, args, kwargs) if with_kwargs else hook(self, args)
        if returned is None:
            return args, kwargs
        if not with_kwargs:
            return returned if isinstance(returned, tuple) else (returned,), kwargs
        if not isinstance(returned, tuple) or len(returned) != 2:
            problem = "a hook with_kwargs must return None or (args, kwargs)"
            raise errors.runtime("register_forward_pre_hook", problem)
        return returned

    def _run_hook(self, key: int, hook: Hook, arguments: Arguments, output: Any) -> Any:
        shown = arguments if key in self._forward_hooks_with_kwargs else arguments[:1]
        replacement = hook(self, *shown, output)
        return output if replacement is None else replacement

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. It may return new arguments."""
        options = [self._forward_pre_hooks_with_kwargs] if with_kwargs else []
        return RemovableHandle(self._forward_pre_hooks, hook, *options, prepend=prepend)

    def register_forward_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. It may return a new output."""
        options = [self._forward_hooks_with_kwargs] if with_kwargs else []
        options += [self._forward_hooks_always_called] if always_call else []
        return RemovableHandle(self._forward_hooks, hook, *options, prepend=prepend)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` as backward arrives. It may return a new tuple."""
        return RemovableHandle(self._backward_pre_hooks, hook, prepend=prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` as backward leaves the module.

        Both are tuples, and `grad_input` is for the positional arguments. It may return a new one.
        """
        self._choose_backward_hooks(full=True)
        return RemovableHandle(self._backward_hooks, hook, prepend=prepend)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """The obsolete form, whose `grad_input` is that of the last operator in `forward`."""
        self._choose_backward_hooks(full=False)
        return RemovableHandle(self._backward_hooks, hook)

    def _choose_backward_hooks(self, full: bool) -> None:
        if self._is_full_backward_hook not in (None, full):
            problem = "a module can't have both full and obsolete backward hooks"
            raise errors.runtime(type(self).__name__, problem, "use register_full_backward_hook")
        self._is_full_backward_hook = full
