"""Arguments inferred from the names of parameters, so that a new operator is covered by default."""

import inspect
from collections.abc import Callable
from typing import Any

from reftorch_conformance.case import Call, Data
from reftorch_conformance.draws import Draw
from reftorch_conformance.operators import Sample

BY_NAME: dict[str, Callable[[Draw, Data], Any]] = {
    "other": lambda d, x: d.operand(x),
    "target": lambda d, x: d.tensor(x.shape),
    "mask": lambda d, x: d.mask(x.shape),
    "value": lambda d, x: d.number(),
    "fill_value": lambda d, x: d.number(),
    "dim": lambda d, x: d.dim(x),
    "dim0": lambda d, x: d.dim(x),
    "dim1": lambda d, x: d.dim(x),
    "keepdim": lambda d, x: d.flag(),
    "descending": lambda d, x: d.flag(),
    "as_tuple": lambda d, x: d.flag(),
    "diagonal": lambda d, x: d.between(-2, 2),
    "reduction": lambda d, x: d.pick("mean", "sum", "none"),
}
_OPTIONS = BY_NAME.keys() - {"other"}  # an optional `other` chooses another overload
_FIRST = ("input", "self", "tensor")


def from_signature(function: Callable[..., Any], pointwise: bool = False) -> Sample | None:
    """A sample for `function`, or None if it needs an argument whose name says too little.

    All the operands of a `pointwise` operator are tensors, whatever their names.
    """
    if isinstance(function, property):
        return lambda d: Call((d.tensor(),), {})
    first, *rest = inspect.signature(function).parameters.values() or [None]
    if first is None or not (pointwise or first.name in _FIRST):
        return None
    named = [p for p in rest if p and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    required = [p for p in named if p.default is p.empty]
    optional = [p.name for p in named if p.default is not p.empty and p.name in _OPTIONS]
    if not pointwise and any(p.name not in BY_NAME for p in required):
        return None

    def sample(d: Draw) -> Call:
        x = d.operand()
        args: list[Any] = [x]
        kwargs = {}
        for p in required:
            if p.kind is p.KEYWORD_ONLY:
                kwargs[p.name] = BY_NAME[p.name](d, x) if p.name in BY_NAME else d.flag()
            else:
                args.append(d.operand(x) if pointwise else BY_NAME[p.name](d, x))
        for name in optional:
            if d.plan.uniform or d.between(0, 3):
                kwargs[name] = BY_NAME[name](d, x)
        if "dim" in optional and "dim" not in kwargs:
            kwargs.pop("keepdim", None)
        return Call(tuple(args), kwargs)

    return sample
