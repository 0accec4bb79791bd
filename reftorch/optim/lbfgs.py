"""Limited-memory BFGS (Liu and Nocedal, 1989). It treats all parameters as one long vector."""

import functools
from collections.abc import Callable
from typing import Any

from reftorch.base import errors
from reftorch.base.frames import entry_point
from reftorch.core.grad_mode import enable_grad, no_grad
from reftorch.core.tensor import Tensor
from reftorch.operators.complex_parts import view_as_real
from reftorch.operators.creation import zeros_like
from reftorch.operators.joining import cat
from reftorch.optim.line_search import LineSearch, Point
from reftorch.optim.optimizer import Group, Optimizer, Params, State
from reftorch.optim.parameterwise import number


class LBFGS(Optimizer):
    """A quasi-Newton method, which estimates the inverse Hessian from recent steps and gradients.

    The whole state belongs to the first parameter, under PyTorch's names:

    - `d`, `t`: the last direction, and the length of the step along it
    - `old_stps`, `old_dirs`: recent steps s, and the changes y of the gradient over them
    - `ro`: 1 / (y . s) for each of those
    - `H_diag`: the first guess at the inverse Hessian, which is a multiple of the identity
    """

    @entry_point
    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if (isinstance(lr, Tensor) and lr.numel() != 1) or not lr >= 0:
            raise errors.value("LBFGS", f"lr must be one number, at least 0, got {lr}")
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)
        self._only_group()

    def _only_group(self) -> Group:
        if len(self.param_groups) != 1:
            raise errors.value("LBFGS", "the parameters move together, so they must be one group")
        return self.param_groups[0]

    @entry_point
    @no_grad()
    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Make up to `max_iter` iterations, and return the loss from before the first.

        `closure` clears the gradients, computes them anew and returns the loss.
        """
        group = self._only_group()
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            problem = f"line_search_fn is None or 'strong_wolfe', not {group['line_search_fn']!r}"
            raise errors.runtime("LBFGS", problem)
        state = self.state[group["params"][0]]
        state.setdefault("func_evals", 0)
        state.setdefault("n_iter", 0)
        objective = _Objective(group["params"], closure)
        first_loss, grad = objective.evaluate()
        try:
            if not _max_abs(grad) <= group["tolerance_grad"]:
                _iterate(objective, float(first_loss), grad, state, group)
        finally:
            state["func_evals"] += objective.evaluations
        return first_loss


class _Objective:
    """The loss as a function of one flat vector."""

    def __init__(self, params: list[Tensor], closure: Callable[[], Any]) -> None:
        self.params, self.closure, self.evaluations = params, closure, 0

    def evaluate(self) -> tuple[Any, Tensor]:
        with enable_grad():
            loss = self.closure()
        if loss is None:
            raise errors.argument("LBFGS", "the closure must return the loss")
        self.evaluations += 1
        grads = [zeros_like(param) if param.grad is None else param.grad for param in self.params]
        return loss, cat([_as_real(grad).flatten() for grad in grads])

    def move(self, direction: Tensor, length: float) -> None:
        params = [_as_real(param) for param in self.params]
        for param, part in zip(params, direction.split([param.numel() for param in params])):
            param.add_(part.view_as(param), alpha=length)

    def probe(self, direction: Tensor, length: float) -> Point:
        """Evaluate at `params + length * direction`, and then restore the parameters."""
        origin = [param.clone() for param in self.params]
        self.move(direction, length)
        try:
            loss, grad = self.evaluate()
        finally:
            for param, values in zip(self.params, origin):
                param.copy_(values)
        return Point(length, float(loss), float(grad.dot(direction)), grad)


def _iterate(objective: _Objective, loss: float, grad: Tensor, state: State, group: Group) -> None:
    tolerance = group["tolerance_change"]
    for moves_left in reversed(range(group["max_iter"])):
        direction, length = _search_direction(grad, state, group)
        state.update(d=direction, t=length, prev_flat_grad=grad, prev_loss=loss)
        start = Point(0.0, loss, float(grad.dot(direction)), grad)
        if start.slope > -tolerance:
            return
        if group["line_search_fn"]:
            retries = group["max_eval"] - objective.evaluations
            line = LineSearch(functools.partial(objective.probe, direction), start, retries)
            length, loss, _, grad = line.search(length, _max_abs(direction))
            state["t"] = length
        objective.move(direction, length)
        if not moves_left:
            return
        if not group["line_search_fn"]:
            result, grad = objective.evaluate()
            loss = float(result)
        if (
            objective.evaluations >= group["max_eval"]
            or _max_abs(grad) <= group["tolerance_grad"]
            or _max_abs(direction * length) <= tolerance
            or abs(loss - start.loss) < tolerance
        ):
            return


def _search_direction(grad: Tensor, state: State, group: Group) -> tuple[Tensor, float]:
    """The next direction, and the length to try along it."""
    state["n_iter"] += 1
    lr = number(group["lr"])
    if state["n_iter"] == 1:  # no curvature is known yet: a short steepest-descent step
        state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
        return -grad, lr / max(1.0, float(grad.abs().sum()))
    _update_history(
        state["d"] * state["t"], grad - state["prev_flat_grad"], state, group["history_size"]
    )
    return _times_inverse_hessian(-grad, state, group["history_size"]), lr


def _update_history(s: Tensor, y: Tensor, state: State, history_size: int) -> None:
    curvature = y.dot(s)
    if curvature > 1e-10:  # otherwise the estimate would not stay positive definite
        for name, new in (("old_stps", s), ("old_dirs", y), ("ro", 1 / curvature)):
            state[name].append(new)
            if len(state[name]) > history_size:
                del state[name][0]
        state["H_diag"] = curvature / y.dot(y)


def _times_inverse_hessian(vector: Tensor, state: State, history_size: int) -> Tensor:
    """The two-loop recursion: algorithm 7.4 of Nocedal and Wright's Numerical Optimization."""
    history = list(zip(state["old_stps"], state["old_dirs"], state["ro"]))
    alphas: list[Tensor] = []
    for s, y, rho in reversed(history):
        alphas.insert(0, s.dot(vector) * rho)
        vector = vector - alphas[0] * y
    vector = vector.mul(state["H_diag"])
    for (s, y, rho), alpha in zip(history, alphas):
        vector = vector + (alpha - y.dot(vector) * rho) * s
    state["al"] = alphas + [None] * (history_size - len(alphas))  # only PyTorch reads it again
    return vector


def _as_real(tensor: Tensor) -> Tensor:
    return view_as_real(tensor) if tensor.is_complex() else tensor


def _max_abs(vector: Tensor) -> float:
    return float(vector.abs().max())
