"""Adagrad (Duchi, Hazan and Singer, 2011)."""

from reftorch.compute.formula import Array, Namespace, formula
from reftorch.core.tensor import Tensor
from reftorch.operators.creation import full_like
from reftorch.operators.updates import Update
from reftorch.optim.optimizer import Group, Params
from reftorch.optim.parameterwise import (
    Parameterwise,
    buffer,
    count_step,
    descend,
    downhill,
    host_scalar,
    number,
)


@formula
def adagrad(
    xp: Namespace,
    param: Array,
    grad: Array,
    total: Array,
    lr: Array,
    eps: Array,
    decay: Array,
    *,
    maximize: bool,
    decays: bool,
) -> Array:
    param, grad = downhill(param, grad, decay, maximize, decays)
    total = total + grad * grad
    return param - lr * grad / (xp.sqrt(total) + eps), total


class Adagrad(Parameterwise):
    """Steps that shrink as the squared gradients add up.

    total += grad²
    param -= lr / (1 + (t - 1) * lr_decay) * grad / (sqrt(total) + eps)
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "eps": eps,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(
            params, defaults, "lr", "lr_decay", "weight_decay", "initial_accumulator_value", "eps"
        )
        for param in self._all_params():
            self._start(param)

    def _start(self, param: Tensor) -> None:
        # As in PyTorch, all groups start from the constructor's value.
        start = self.defaults["initial_accumulator_value"]
        if param.is_complex():
            start = complex(start, start)
        self.state[param].update(step=host_scalar(0), sum=full_like(param, start))

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> Update:
        state = self.state[param]
        if not state:
            self._start(param)
        lr = number(group["lr"]) / (1 + (count_step(state) - 1) * number(group["lr_decay"]))
        total = buffer(state, param, "sum")
        return descend(adagrad, group, param, grad, [total], lr, number(group["eps"]))
