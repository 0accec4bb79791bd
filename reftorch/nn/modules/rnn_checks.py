"""Checks of the recurrent layers' arguments, with hints at the usual mistakes."""

import numbers
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from reftorch.amp.autocast_mode import current_settings
from reftorch.base import errors
from reftorch.base.shapes import Shape
from reftorch.core.tensor import Tensor
from reftorch.nn.functional.multihead import order_hint
from reftorch.nn.functional.recurrent import State
from reftorch.operators.recurrent_cells import KINDS


def check_settings(layer: Any) -> None:
    name = type(layer).__name__
    if layer.mode not in KINDS:
        raise errors.value(name, f"mode must be one of {tuple(KINDS)}, not {layer.mode!r}")
    for setting in ("bias", "batch_first"):
        if not isinstance(flag := getattr(layer, setting), bool):
            raise errors.wrong_type(name, setting, "a bool", flag)
    for setting in ("input_size", "hidden_size", "num_layers"):
        if not isinstance(size := getattr(layer, setting), numbers.Integral):
            raise errors.wrong_type(name, setting, "an int", size)
        if size <= 0:
            raise errors.value(name, f"{setting} must be greater than zero, got {size}")
    if layer.proj_size and layer.mode != "LSTM":
        raise errors.value(name, "only an LSTM can have a proj_size")
    if not 0 <= layer.proj_size < layer.hidden_size:
        problem = f"proj_size must be 0, or positive and below hidden_size={layer.hidden_size}"
        raise errors.value(name, f"{problem}, got {layer.proj_size}")


def checked_dropout(name: str, dropout: object, num_layers: int) -> float:
    if (
        isinstance(dropout, bool)
        or not isinstance(dropout, numbers.Real)
        or not 0 <= float(dropout) <= 1
    ):
        raise errors.value(name, f"dropout must be a number between 0 and 1, got {dropout!r}")
    if dropout and num_layers == 1:
        problem = f"dropout acts between layers, so {dropout=} does nothing with num_layers=1"
        warnings.warn(problem, stacklevel=4)
    return float(dropout)


def check_input(layer: Any, input: object, layouts: dict[int, str]) -> None:
    """`layouts` describes the shapes that are accepted, by their number of dimensions."""
    name, wanted = type(layer).__name__, layer.input_size
    if not isinstance(input, Tensor):
        raise errors.wrong_type(name, "input", "a Tensor", input)
    if input.ndim not in layouts:
        problem = f"expected input to be {' or '.join(layouts.values())}, got {input._shape}"
        raise errors.value(name, problem)
    if (got := input._shape[-1]) != wanted:
        problem = f"input.size(-1) must be equal to input_size: expected {wanted}, got {got}"
        raise errors.shape(name, problem, _features_hint(name, input, wanted, max(layouts)))


def _features_hint(name: str, input: Tensor, wanted: int, most_dims: int) -> str:
    if not input.is_floating_point():
        return f"if these are token ids, pass them through nn.Embedding(vocabulary, {wanted}) first"
    if wanted == 1 and input.ndim < most_dims:
        return "if each number is the one feature of a step, use input.unsqueeze(-1)"
    if input.ndim > 1 and input._shape[-2] == wanted:
        return "the features must be the last dimension: use input.transpose(-1, -2)"
    return f"the input has {input._shape[-1]} features: use nn.{name}({input._shape[-1]}, ...)"


def check_dtype(name: str, label: str, tensor: Tensor, weight: Tensor) -> None:
    if tensor.dtype is not weight.dtype and not current_settings().enabled:  # autocast mixes them
        problem = f"{label} is {tensor.dtype} and the weights are {weight.dtype}"
        refuse = errors.value if label == "input" else errors.dtype
        raise refuse(name, problem, f"use {label}.to({weight.dtype})")


def state_parts(name: str, hx: object, count: int) -> State:
    """The state that the user passed, as a tuple of `count` tensors."""
    if count == 1:
        if not isinstance(hx, Tensor):
            hints = ["only an LSTM takes a pair (h, c)"] if isinstance(hx, tuple) else []
            raise errors.argument(name, f"hx must be a Tensor, not {type(hx).__name__}", *hints)
        return (hx,)
    hint = "an LSTM's state has two parts: pass (h, c), or nothing to start from zeros"
    if not isinstance(hx, (tuple, list)) or not all(isinstance(part, Tensor) for part in hx):
        raise errors.argument(name, f"hx must be a pair of tensors, not {type(hx).__name__}", hint)
    if len(hx) != count:
        raise errors.runtime(name, f"hx must be a pair of tensors, and has {len(hx)}", hint)
    return tuple(hx)


def check_state(layer: Any, state: State, shapes: Sequence[Shape], length: int | None) -> None:
    """`length` is that of an input which could have been meant as a batch size."""
    for position, (part, wanted) in enumerate(zip(state, shapes)):
        if part._shape != wanted:
            label = f"hidden[{position}]" if len(state) > 1 else "hidden"
            problem = f"Expected {label} size {wanted}, got {part._shape}"
            hints = _state_hints(layer, part._shape, wanted, length)
            raise errors.shape(type(layer).__name__, problem, *hints)


def _state_hints(layer: Any, got: Shape, wanted: Shape, length: int | None) -> Iterator[str]:
    if len(got) == len(wanted) == 3:
        if got == (wanted[1], wanted[0], wanted[2]):
            yield "the state's batch is second even with batch_first=True: use .transpose(0, 1)"
            return
        if got[1] == length != wanted[1]:
            yield order_hint(layer.batch_first)
        elif got[1] != wanted[1]:
            yield "size the state by this input's batch: the last batch of an epoch may be smaller"
    elif len(got) == 3 and len(wanted) == 2:
        yield "a 2-d input is one sequence with no batch, so its state has no batch either"
    layers = f"{'2 * ' if layer.bidirectional else ''}num_layers"
    batch = "batch, " if len(wanted) == 3 else ""
    width = "hidden_size" if wanted[-1] == layer.hidden_size else "proj_size"
    yield f"the state is ({layers}, {batch}{width}); pass none to start from zeros"


def check_cell_state(name: str, state: State, wanted: Shape) -> None:
    for part in state:
        if part._shape != wanted:
            refuse = errors.shape if part.ndim in (1, 2) else errors.value
            hint = "a cell's state is (batch, hidden_size), with no dimension for layers"
            raise refuse(name, f"Expected hidden size {wanted}, got {part._shape}", hint)
