"""A failed call, as advisers see it."""

import contextlib
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from reftorch.base.report import Report
from reftorch.core.tensor import Tensor
from reftorch.diagnostics.advice.lineup import Row, lineup

MOST_OPERANDS = 8
_SECOND_OPERANDS = ("other", "mat2", "vec", "tensor", "exponent")


class Call:
    def __init__(self, name: str, kind: str, arguments: dict[str, Any]) -> None:
        self.name = name
        self.kind = kind  # of the error: "shape", "dtype", "index", ...
        self.arguments = _relabelled(arguments)
        self.tensors = _tensors(self.arguments)
        self.rows = {label: Row(label, x._shape, x.dtype.name) for label, x in self.tensors.items()}
        for label, x in self.tensors.items() if kind == "device" else ():
            self.rows[label].remark += f" on {x.device}"

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    def mark(self, label: str, *dims: int, note: str = "") -> None:
        """Underline some of an operand's dimensions."""
        row = self.rows[label]
        row.marked, row.note = [dim % len(row.shape) for dim in dims], note

    def hide_like(self, shown: str, *others: str) -> None:
        """Leave out operands, such as a bias, that would add nothing to the one shown."""
        for label in others:
            if label in self.rows and self.rows[label].remark == self.rows[shown].remark:
                del self.rows[label]


Adviser = Callable[[Call], Iterable[str]]
_ADVISERS: list[tuple[Sequence[str], Adviser]] = []


def advises(*names: str) -> Callable[[Adviser], Adviser]:
    """Register a function that yields hints for these operators, or with no names for all."""

    def register(adviser: Adviser) -> Adviser:
        _ADVISERS.append((names, adviser))
        return adviser

    return register


def explain_call(
    report: Report, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    if report.kind in ("argument", "autograd", "backend"):
        return
    # The arguments are wrong in some unforeseen way, and that must not hide the first error.
    with contextlib.suppress(Exception):
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        call = Call(function.__name__, report.kind, bound.arguments)
        report.advice = []
        for names, adviser in _ADVISERS:
            if not names or call.name in names:
                report.advice += adviser(call)
        rows = list(call.rows.values())
        shown = rows if len(rows) <= MOST_OPERANDS else [row for row in rows if row.marked]
        report.operands = lineup(shown)
        # The user may never have heard of the inner operator that raised.
        if not call.name.startswith("_") and call.name != "forward" and call.kind != "memory":
            report.headline = f"{call.name}: {report.headline.partition(': ')[2]}"


def _relabelled(arguments: dict[str, Any]) -> dict[str, Any]:
    """People write `a @ b` and `x.view(...)`, and don't know those as input, other and self."""
    names = list(arguments)
    if len(names) > 1 and names[1] in _SECOND_OPERANDS:
        names[:2] = "a", "b"
    elif names[:1] == ["self"]:
        names[0] = "input"
    return dict(zip(names, arguments.values()))


def _tensors(arguments: dict[str, Any]) -> dict[str, Tensor]:
    found = {}
    for name, value in arguments.items():
        if isinstance(value, Tensor):
            found[name] = value
        elif type(value) in (list, tuple):
            found.update({f"{name}[{i}]": x for i, x in enumerate(value) if isinstance(x, Tensor)})
    return found
