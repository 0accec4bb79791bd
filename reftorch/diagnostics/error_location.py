"""Saying where in a model an error happened."""

from __future__ import annotations

import sys
import threading
import weakref
from types import CodeType
from typing import Any

from reftorch.base import frames
from reftorch.base.report import report_of
from reftorch.core.tensor import Tensor
from reftorch.dispatch import failures
from reftorch.nn.modules.members import Members, hidden_layers

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Output = tuple[weakref.ref[Any], weakref.ref[Tensor]]  # a module, and the tensor that it returned


class _Latest(threading.local):
    output: Output | None = None


latest = _Latest()


def note_output(module: object, output: object) -> None:
    """A container that only passes on its last layer's output leaves the credit to that layer."""
    if isinstance(output, Tensor) and (latest.output is None or latest.output[1]() is not output):
        latest.output = weakref.ref(module), weakref.ref(output)


def locate(error: Exception, module: Any, arguments: Arguments, before: Output | None) -> None:
    """Add the place to our own errors, as they leave the innermost module that was running."""
    report = report_of(error)
    if report is None:
        return
    if not report.place:
        if not report.operands and type(module).forward.__module__.startswith("reftorch."):
            failures.explain(error, module.forward, *arguments)
        args, callers = arguments[0], _running_modules(sys._getframe(1).f_code)
        report.place = [f"in layer: {_named(module, callers)}"]
        if before and args and before[1]() is args[0] and (producer := before[0]()) is not None:
            report.place.append(f"its input came from: {_named(producer, callers)}")
        if (
            len(callers) > 1
            and _path(module, callers[:-1]) is None
            and report.kind in ("dtype", "device")
        ):
            report.hints += hidden_layers(callers[-2])
        report.show_in(error)
    frames.hide_ours(error)


def _running_modules(call: CodeType) -> list[Any]:
    """The modules whose `__call__` is on the stack, outermost first."""
    modules, frame = [], sys._getframe().f_back
    while frame is not None:
        if frame.f_code is call:
            modules.append(frame.f_locals["self"])
        frame = frame.f_back
    return modules[::-1]


def _path(module: object, callers: list[Any]) -> str | None:
    for caller in callers:
        for path, member in Members.named_modules(caller):
            if member is module:
                return path
    return None


def _named(module: Any, callers: list[Any]) -> str:
    """A module's path and repr. A user's own `extra_repr` is not run."""
    is_ours = type(module).extra_repr.__module__.startswith("reftorch.")
    settings = "..." if module._modules or not is_ours else module.extra_repr()
    path, text = _path(module, callers), f"{type(module).__name__}({settings})"
    return f"{path!r}, which is {text}" if path else text
