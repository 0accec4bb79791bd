"""Whether operators record what backward needs. Each thread has its own setting."""

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class _Setting(threading.local):
    is_enabled = True


grad_mode = _Setting()


def is_grad_enabled() -> bool:
    """Whether operators on this thread record a graph."""
    return grad_mode.is_enabled


class GradMode:
    """Sets the mode for a `with` block, or for every call of a decorated function."""

    def __init__(self, recording: bool) -> None:
        self._recording = recording
        # The mode outside each block that is open, as nested pairs. Unlike a list's methods, they
        # give Ctrl-C no call to land after.
        self._outer: Any = ()

    def __enter__(self) -> None:
        self._outer, grad_mode.is_enabled = (grad_mode.is_enabled, self._outer), self._recording

    def __exit__(self, *exception: object) -> None:
        grad_mode.is_enabled, self._outer = self._outer

    def __call__(self, function: F) -> F:
        def call(*args: Any, **kwargs: Any) -> Any:
            outer = grad_mode.is_enabled
            try:  # not `with`, whose `__exit__` Ctrl-C can skip
                grad_mode.is_enabled = self._recording
                return function(*args, **kwargs)
            finally:
                grad_mode.is_enabled = outer

        def iterate(*args: Any, **kwargs: Any) -> Any:
            return (yield from self._stepwise(function(*args, **kwargs)))

        wrapper = iterate if inspect.isgeneratorfunction(function) else call
        return cast(F, functools.wraps(function)(wrapper))

    def _stepwise(self, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Hold the mode while the generator runs, and not while its caller does."""
        in_mode = GradMode(self._recording)
        send, throw = in_mode(generator.send), in_mode(generator.throw)
        resume: Callable[[Any], Any] = send
        message: Any = None
        while True:
            try:
                item = resume(message)
            except StopIteration as stop:
                return stop.value
            try:
                resume, message = send, (yield item)
            except BaseException as error:
                resume, message = throw, error


class _FixedMode(GradMode):
    recording: bool

    def __new__(cls, function: Any = None) -> Any:
        # Used as a decorator without brackets, the class is handed the function itself.
        return GradMode(cls.recording)(function) if callable(function) else super().__new__(cls)

    def __init__(self) -> None:
        super().__init__(self.recording)


class no_grad(_FixedMode):
    """Record nothing: results don't require gradients, and leaves may be written to."""

    recording = False


class enable_grad(_FixedMode):
    """Record again, inside `no_grad`."""

    recording = True


class inference_mode(_FixedMode):
    """Record nothing. Unlike PyTorch's, its results are ordinary tensors."""

    recording = False

    def __new__(cls, mode: Any = True) -> Any:
        return super().__new__(cls, mode)

    def __init__(self, mode: bool = True) -> None:
        GradMode.__init__(self, not mode)


class set_grad_enabled(GradMode):
    """Set the mode now. In a `with` statement, the old mode returns at the end of the block."""

    def __init__(self, mode: bool) -> None:
        super().__init__(bool(mode))
        super().__enter__()

    def __enter__(self) -> None:
        if not self._outer:
            super().__enter__()

    def __call__(self, function: F) -> F:
        self.__exit__()
        return super().__call__(function)
