"""The frame of an optimizer that updates each parameter from its own gradient and state."""

from collections.abc import Callable
from typing import Any

from reftorch.base import dtypes, errors
from reftorch.core.grad_mode import enable_grad, no_grad
from reftorch.core.tensor import Tensor
from reftorch.ops.creation import tensor
from reftorch.ops.operands import as_number
from reftorch.optim.optimizer import Group, Optimizer, Params, State


class Parameterwise(Optimizer):
    """A subclass says only how one parameter moves.

    `foreach`, `fused` and `capturable` choose among PyTorch's ways to the same result. Here
    every update is fused, so they change nothing.
    """

    def __init__(self, params: Params, defaults: dict[str, Any], *non_negative: str) -> None:
        for option in non_negative:
            value = defaults[option]
            if isinstance(value, Tensor) and value.numel() != 1:
                raise errors.value(self._name, f"{option} must be one number, not {value.numel()}")
            if not value >= 0:
                raise errors.value(self._name, f"{option} must be at least 0, got {value}")
        if defaults["differentiable"]:
            raise errors.unsupported(self._name, "differentiable=True is not supported")
        super().__init__(params, defaults)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with enable_grad():
            loss = None if closure is None else closure()
        with no_grad():
            for group in self.param_groups:
                for param in group["params"]:
                    if param.grad is not None:
                        self._update(param, param.grad, group)
        return loss

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        raise NotImplementedError


def number(option: Any) -> float:
    """The value of an option such as `lr`, which may be a tensor."""
    return option if type(option) is float else float(as_number("step", option))


def count_step(state: State) -> float:
    """Add one to `state["step"]`, and return it. It stays on the cpu, where it is quick to read."""
    step = state.get("step", 0)
    if not isinstance(step, Tensor):
        step = tensor(float(step), dtype=dtypes.float32, device="cpu")
    state["step"] = step = step.cpu()
    count = step._array  # its very memory: an operator would cost as much as a small update
    count[()] = steps = count.item() + 1
    return float(steps)
