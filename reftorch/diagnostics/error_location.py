"""Saying where in a model an error happened."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from reftorch.base import frames
from reftorch.base.report import report_of
from reftorch.core.tensor import Tensor
from reftorch.dispatch import failures

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Output = tuple[weakref.ref[Any], weakref.ref[Tensor]]  # a module, and the tensor that it returned


class _Latest(threading.local):
    output: Output | None = None


latest = _Latest()


def note_output(module: object, output: object) -> None:
    """Remember who made `output`: the innermost module, not the containers that pass it on."""
    if isinstance(output, Tensor) and (latest.output is None or latest.output[1]() is not output):
        latest.output = weakref.ref(module), weakref.ref(output)


def locate(
    error: Exception,
    module: Any,
    arguments: Arguments,
    before: Output | None,
    hidden_layers: Callable[[Any], list[str]],
) -> None:
    """Add the layer's path to one of our errors, as it leaves the innermost running module.

    `before` was `latest.output` when that module was called. `hidden_layers(parent)` gives the
    hints for layers that a parent has not registered, and that `to()` therefore missed.
    """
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
    """The module's dotted path in the outermost caller that has registered it."""
    for caller in callers:
        for names, member in _submodules(caller, (), set()):
            if member is module:
                return ".".join(names)
    return None


def _submodules(
    module: Any, names: tuple[str, ...], seen: set[int]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Like `named_modules`, which a user may override: explaining must not run their code."""
    if module is not None and id(module) not in seen:
        seen.add(id(module))
        yield names, module
        for name, child in module._modules.items():
            yield from _submodules(child, (*names, name), seen)


def _named(module: Any, callers: list[Any]) -> str:
    """A module's path and repr. A user's own `extra_repr` is not run."""
    is_ours = type(module).extra_repr.__module__.startswith("reftorch.")
    settings = "..." if module._modules or not is_ours else module.extra_repr()
    path, text = _path(module, callers), f"{type(module).__name__}({settings})"
    return f"{path!r}, which is {text}" if path else text
