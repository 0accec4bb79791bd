"""Users' callbacks, on tensors and on modules."""

import itertools
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

# An OrderedDict, because a plain dict cannot be referred to weakly.
Hooks = OrderedDict[int, Callable[..., Any]]

_ids = itertools.count()


class RemovableHandle:
    """Registers a hook, and takes it away again on `remove()` or at the end of a `with` block."""

    def __init__(self, hooks: Hooks, hook: Callable[..., Any]) -> None:
        self.id = next(_ids)
        self._hooks = weakref.ref(hooks)
        hooks[self.id] = hook

    def remove(self) -> None:
        hooks = self._hooks()
        if hooks is not None:
            hooks.pop(self.id, None)

    def __enter__(self) -> "RemovableHandle":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
