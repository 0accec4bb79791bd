"""Keeping the library usable after Ctrl-C.

Python raises `KeyboardInterrupt` as a function starts, after a call into C, or at the end of a
loop's body. Three things follow:

- An `__exit__` can be interrupted before its first line, so `with` alone doesn't always undo a
  change of state. A plain assignment in a `finally` does.
- A `contextlib.contextmanager` that is interrupted so runs its `finally` whenever the traceback is
  dropped, and then restores a state that is long out of date. Use a class for a thread's state.
- Python only prints an error in a `__del__` or a weak reference's callback, so one that is written
  in Python can swallow the interrupt.
"""

import functools
import signal
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def restoring(*states: threading.local) -> Callable[[F], F]:
    """Decorate a function, so that if it fails, these states get their old attributes back."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            before = [state.__dict__.copy() for state in states]
            try:
                return function(*args, **kwargs)
            except BaseException:
                for state, attributes in zip(states, before):
                    state.__dict__.clear()
                    state.__dict__.update(attributes)
                raise

        return cast(F, call)

    return decorate


def uninterrupted(function: F) -> F:
    """Decorate a short function that can't be left half done. Ctrl-C waits until it returns."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        handler = signal.getsignal(signal.SIGINT)
        if not callable(handler) or threading.current_thread() is not threading.main_thread():
            return function(*args, **kwargs)  # no handler can run here
        arrived: list[tuple[Any, ...]] = []
        try:
            signal.signal(signal.SIGINT, lambda *details: arrived.append(details))
            return function(*args, **kwargs)
        finally:
            signal.signal(signal.SIGINT, handler)
            if arrived:
                handler(*arrived[0])

    return cast(F, call)
