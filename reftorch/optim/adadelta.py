"""Adadelta (Zeiler, 2012)."""

from reftorch.base import errors
from reftorch.compute.formula import Array, Namespace, formula
from reftorch.core.tensor import Tensor
from reftorch.operators.updates import Update
from reftorch.optim.optimizer import Group, Params
from reftorch.optim.parameterwise import (
    Parameterwise,
    buffer,
    count_step,
    descend,
    downhill,
    number,
)


@formula
def adadelta(
    xp: Namespace,
    param: Array,
    grad: Array,
    square: Array,
    delta_square: Array,
    lr: Array,
    rho: Array,
    rate: Array,
    eps: Array,
    decay: Array,
    *,
    maximize: bool,
    decays: bool,
) -> Array:
    param, grad = downhill(param, grad, decay, maximize, decays)
    square = rho * square + rate * grad * grad
    delta = xp.sqrt(delta_square + eps) / xp.sqrt(square + eps) * grad
    return param - lr * delta, square, rho * delta_square + rate * delta * delta


class Adadelta(Parameterwise):
    """Scales the gradient by the RMS of recent updates over the RMS of recent gradients.

    v = rho * v + (1 - rho) * grad²
    delta = sqrt(u + eps) / sqrt(v + eps) * grad
    u = rho * u + (1 - rho) * delta²
    param -= lr * delta
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if not 0 <= rho <= 1:
            raise errors.value("Adadelta", f"rho must be in [0, 1], got {rho}")
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "capturable": capturable,
            "foreach": foreach,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults, "lr", "eps", "weight_decay")

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> Update:
        state, rho = self.state[param], number(group["rho"])
        count_step(state)
        squares = [buffer(state, param, "square_avg"), buffer(state, param, "acc_delta")]
        lr, eps = number(group["lr"]), number(group["eps"])
        return descend(adadelta, group, param, grad, squares, lr, rho, 1 - rho, eps)
