"""Checking backward against finite differences."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from reftorch.autograd.gradients import grad
from reftorch.base import dtypes, errors
from reftorch.core.grad_mode import GradMode
from reftorch.core.parts import join_parts, split_parts
from reftorch.core.tensor import Tensor
from reftorch.operators.creation import arange, zeros, zeros_like
from reftorch.operators.joining import cat, stack

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]


class GradcheckError(RuntimeError):
    """A derivative from backward disagrees with finite differences."""


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Whether backward gives the Jacobian of `func` that nudging each input by `eps` gives.

    The defaults suit float64. Two backward passes may differ by `nondet_tol`.
    `fast_mode` is a hint, and the whole Jacobian is checked anyway. Likewise each output is always
    checked with the gradients of the others undefined, and a gradient always has its input's dtype.
    """
    forward_mode = check_forward_ad or check_batched_forward_grad or not check_backward_ad
    if forward_mode or check_batched_grad or masked:
        problem = "forward-mode, batched and masked gradients don't exist, so they can't be checked"
        raise errors.unsupported("gradcheck", problem)
    args = _as_tuple(inputs)
    varied = [n for n, arg in enumerate(args) if _needs_grad(arg)]
    if not varied:
        raise errors.value("gradcheck", "at least one input must require grad")
    outputs = _floats(func(*args))
    for position in varied:
        x = args[position]
        if x.dtype.to_real() is not dtypes.float64:
            problem = f"input {position} is {x.dtype}, and finite differences need float64"
            warnings.warn(problem, stacklevel=2)
        if x._layout.is_expanded():
            raise errors.runtime("gradcheck", f"input {position} is expanded; clone() it first")
        if not x.numel() or not any(output.numel() for output in outputs):
            continue
        numerical = _by_nudging(lambda: func(*args), x, eps)
        analytical = _by_backward(outputs, x)
        if not ((analytical - numerical).abs() <= atol + rtol * numerical.abs()).all():
            problem = f"numerical:\n{numerical}\nanalytical:\n{analytical}"
        elif ((analytical - _by_backward(outputs, x)).abs() > nondet_tol).any():
            problem = "two backward passes gave different results; see nondet_tol"
        else:
            continue
        if raise_exception:
            raise GradcheckError(f"Jacobian mismatch with respect to input {position}\n{problem}")
        return False
    return True


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    gen_non_contig_grad_outputs: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    **options: Any,
) -> bool:
    """`gradcheck`, with the same options, of the function that backward computes for `func`."""
    args = _as_tuple(inputs)
    if grad_outputs is None:
        grad_outputs = [_uneven_like(out) for out in _as_tuple(func(*args)) if _needs_grad(out)]
        if gen_non_contig_grad_outputs:
            grad_outputs = [_spaced_out(seed) for seed in grad_outputs]

    def backward(*given: Any) -> tuple[Any, ...]:
        own, seeds = given[: len(args)], given[len(args) :]
        outputs = [out for out in _as_tuple(func(*own)) if _needs_grad(out)]
        varied = [arg for arg in own if _needs_grad(arg)]
        return grad(outputs, varied, seeds, create_graph=True, allow_unused=True)

    modes = {"check_forward_ad": check_fwd_over_rev, "check_backward_ad": check_rev_over_rev}
    return gradcheck(backward, (*args, *_as_tuple(grad_outputs)), **modes, **options)


def _by_nudging(call: Callable[[], Any], x: Tensor, eps: float) -> Tensor:
    """The Jacobian, with a row for each element of the outputs and a column for each of `x`."""
    original, columns = x.detach().clone(), []
    for nudge in _unit_tensors(x):
        sides = []
        try:
            for step in (eps, -eps):
                # In place, since `call` may know `x` by another name, as a module's parameter.
                x.data.copy_(original + step * nudge)
                sides.append(_joined(_floats(call()), x))
        finally:
            x.data.copy_(original)
        columns.append((sides[0] - sides[1]) / (2 * eps))
    return stack(columns, 1)


def _by_backward(outputs: Sequence[Tensor], x: Tensor) -> Tensor:
    """The same Jacobian, from a backward pass for each row."""
    rows = []
    for output in outputs:
        for seed in _unit_tensors(output):
            row = None
            if output.requires_grad:
                (row,) = grad(output, x, seed, retain_graph=True, allow_unused=True)
            rows.append(_joined([zeros_like(x) if row is None else row], x))
    return stack(rows)


def _unit_tensors(like: Tensor) -> Sequence[Tensor]:
    """For each element of `like`, a tensor that is 1 there and 0 elsewhere."""
    if like.dtype.is_complex:
        return [join_parts(unit) for unit in _unit_tensors(_real(like))]
    count = like.numel()
    units = zeros(count, count, dtype=like.dtype, device=like.device)
    units.diagonal().fill_(1)
    return units.view(count, *like._shape).unbind()


def _joined(tensors: Sequence[Tensor], like: Tensor) -> Tensor:
    with GradMode(False):
        return cat([_real(x).to(like.device, like.dtype.to_real()).flatten() for x in tensors])


def _real(x: Tensor) -> Tensor:
    """A complex number counts as its two parts, each with a row or a column of its own."""
    return split_parts(x) if x.dtype.is_complex else x


def _uneven_like(like: Tensor) -> Tensor:
    """Irregular values that leave the random stream alone."""
    if like.dtype.is_complex:
        return join_parts(_uneven_like(_real(like))).detach().requires_grad_()
    values = arange(1, like.numel() + 1, dtype=like.dtype, device=like.device).sin()
    return values.reshape(like._shape).detach().requires_grad_()


def _spaced_out(x: Tensor) -> Tensor:
    """The same values in every other cell of a storage."""
    return stack([x, x], -1)[..., 0].detach().requires_grad_()


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


def _floats(result: Any) -> list[Tensor]:
    return [x for x in _as_tuple(result) if isinstance(x, Tensor) and x.dtype.is_inexact]


def _needs_grad(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad
