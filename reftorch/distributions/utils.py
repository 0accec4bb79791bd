"""What distributions do with their parameters."""

import functools
import numbers
from collections.abc import Callable
from typing import Any, TypeVar

from reftorch.base import dtypes, errors
from reftorch.core.grad_mode import enable_grad
from reftorch.core.tensor import Tensor
from reftorch.operators.creation import tensor
from reftorch.operators.reshaping import broadcast_tensors

__all__ = ["broadcast_all", "lazy_property", "logits_to_probs", "probs_to_logits"]

T = TypeVar("T")


def lazy_property(getter: Callable[[Any], T]) -> "functools.cached_property[T]":
    """A cached attribute. It is computed with gradients on, even if `sample` reads it first."""
    return functools.cached_property(enable_grad()(getter))


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the dtype and device of the first tensor."""
    for value in values:
        if not isinstance(value, (Tensor, numbers.Number)):
            problem = f"a parameter must be a Tensor or a number, not {type(value).__name__}"
            raise errors.value("distributions", problem)
    like = next((value for value in values if isinstance(value, Tensor)), None)
    dtype, device = (
        (dtypes.get_default_dtype(), None) if like is None else (like.dtype, like.device)
    )
    tensors = [
        x if isinstance(x, Tensor) else tensor(x, dtype=dtype, device=device) for x in values
    ]
    return tuple(broadcast_tensors(*tensors))


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Probabilities: of one event each if `is_binary`, and otherwise along the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The inverse of `logits_to_probs`. It stays finite, by keeping clear of 0 and 1."""
    margin = dtypes.finfo(probs.dtype).eps
    probs = probs.clamp(margin, 1 - margin)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


def the_one_given(owner: object, **alternatives: Any) -> tuple[str, Any]:
    """The name and value of the only parameter that is not None."""
    given = [(name, value) for name, value in alternatives.items() if value is not None]
    if len(given) != 1:
        raise errors.value(type(owner).__name__, f"give exactly one of {', '.join(alternatives)}")
    return given[0]


def check_dimensions(owner: object, name: str, value: Any, least: int) -> None:
    if not isinstance(value, Tensor):
        raise errors.wrong_type(type(owner).__name__, name, "a Tensor", value)
    if value.ndim < least:
        problem = f"{name} needs at least {least} dimensions, and has shape {tuple(value.shape)}"
        raise errors.value(type(owner).__name__, problem)


def sum_last(values: Tensor, count: int) -> Tensor:
    return values.flatten(-count).sum(-1) if count else values
