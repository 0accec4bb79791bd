"""Users' callbacks, on tensors and on modules."""

import itertools
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

# An OrderedDict, because a plain dict cannot be referred to weakly.
if TYPE_CHECKING:
    Hooks = OrderedDict[int, Callable[..., Any]]
    Flags = OrderedDict[int, bool]  # the ids of the hooks that have some option
else:  # an instance of a subscripted class keeps its type, which would end up in saved models
    Hooks = Flags = OrderedDict

_ids = itertools.count()


class RemovableHandle:
    """Registers a hook, and takes it away again on `remove()` or at the end of a `with` block."""

    def __init__(
        self, hooks: Hooks, hook: Callable[..., Any], *options: Flags, prepend: bool = False
    ) -> None:
        # Unpickled hooks bring the ids of another process.
        self.id = next(number for number in _ids if number not in hooks)
        self._tables = [weakref.ref(table) for table in (hooks, *options)]
        hooks[self.id] = hook
        hooks.move_to_end(self.id, last=not prepend)
        for option in options:
            option[self.id] = True

    def remove(self) -> None:
        for table in self._live_tables():
            table.pop(self.id, None)

    def _live_tables(self) -> list[Any]:
        return [table for reference in self._tables if (table := reference()) is not None]

    def __getstate__(self) -> tuple[Any, ...]:
        """A handle that is copied along with its module serves the copy. The form is PyTorch's."""
        hooks, *options = self._live_tables() or [Hooks()]
        return hooks, self.id, tuple(options)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        hooks, self.id, options = state
        self._tables = [weakref.ref(table) for table in (hooks, *options)]

    def __enter__(self) -> "RemovableHandle":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
