"""Users' callbacks around an optimizer's `step`, `state_dict` and `load_state_dict`."""

import functools
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any

from reftorch.base import errors
from reftorch.core.hooks import Hooks, RemovableHandle

Hook = Callable[..., Any]

_of_all_optimizers: defaultdict[str, Hooks] = defaultdict(OrderedDict)


def register_optimizer_step_pre_hook(hook: Hook) -> RemovableHandle:
    """`register_step_pre_hook`, for all optimizers."""
    return RemovableHandle(_of_all_optimizers["before step"], hook)


def register_optimizer_step_post_hook(hook: Hook) -> RemovableHandle:
    """`register_step_post_hook`, for all optimizers."""
    return RemovableHandle(_of_all_optimizers["after step"], hook)


class Hooked:
    """The part of `Optimizer` that keeps hooks. It needs no `__init__`, which wrappers skip."""

    _opt_called = False  # whether there has been a step, which schedulers ask
    _in_step = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "step" in vars(cls):
            cls.step = _with_hooks(vars(cls)["step"])  # type: ignore[attr-defined]

    @functools.cached_property
    def _hooks_by_event(self) -> defaultdict[str, Hooks]:
        return defaultdict(OrderedDict)

    def __getstate__(self) -> dict[str, Any]:
        """Hooks are neither pickled nor copied."""
        return {name: value for name, value in vars(self).items() if name != "_hooks_by_event"}

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` first. It may return new `(args, kwargs)`."""
        return self._register("before step", hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return self._register("after step", hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` before the state is gathered."""
        return self._register("before saving", hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` on the result. It may return another."""
        return self._register("after saving", hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` on what is to be loaded. It may return another."""
        return self._register("before loading", hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer)` once the state is loaded."""
        return self._register("after loading", hook, prepend)

    def _register(self, event: str, hook: Hook, prepend: bool = False) -> RemovableHandle:
        handle = RemovableHandle(self._hooks_by_event[event], hook)
        self._hooks_by_event[event].move_to_end(handle.id, last=not prepend)
        return handle

    def _notify(self, event: str) -> None:
        for hook in list(self._hooks_by_event[event].values()):
            hook(self)

    def _revised(self, event: str, state_dict: dict[str, Any]) -> dict[str, Any]:
        for hook in list(self._hooks_by_event[event].values()):
            replacement = hook(self, state_dict)
            state_dict = state_dict if replacement is None else replacement
        return state_dict


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked_step(self: Hooked, /, *args: Any, **kwargs: Any) -> Any:
        if self._in_step:  # a subclass has called its parent's
            return step(self, *args, **kwargs)
        own, shared = self._hooks_by_event, _of_all_optimizers
        args = (self, *args)  # as PyTorch's hooks see them
        for hook in [*shared["before step"].values(), *own["before step"].values()]:
            replacement = hook(self, args, kwargs)
            if isinstance(replacement, tuple) and len(replacement) == 2:
                args, kwargs = replacement
            elif replacement is not None:
                raise errors.runtime("step", "a pre-hook must return None or (args, kwargs)")
        self._opt_called = self._in_step = True
        try:
            result = step(*args, **kwargs)
        finally:
            self._in_step = False
        for hook in [*own["after step"].values(), *shared["after step"].values()]:
            hook(self, args, kwargs)
        return result

    return hooked_step
