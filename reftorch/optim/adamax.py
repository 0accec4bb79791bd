"""Adamax (Kingma and Ba, 2015, section 7.1)."""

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
def adamax(
    xp: Namespace,
    param: Array,
    grad: Array,
    mean: Array,
    peak: Array,
    mean_rate: Array,
    beta2: Array,
    step_size: Array,
    eps: Array,
    decay: Array,
    *,
    maximize: bool,
    decays: bool,
) -> Array:
    param, grad = downhill(param, grad, decay, maximize, decays)
    mean = mean + mean_rate * (grad - mean)
    peak = xp.maximum(beta2 * peak, xp.abs(grad) + eps)
    return param - step_size * mean / peak, mean, peak


class Adamax(Parameterwise):
    """Adam with the infinity norm in place of the second moment.

    m = beta1 * m + (1 - beta1) * grad
    u = max(beta2 * u, abs(grad) + eps)
    param -= lr / (1 - beta1**t) * m / u
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": tuple(betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults, "lr", "eps", "weight_decay")

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> Update:
        state, (beta1, beta2) = self.state[param], map(number, group["betas"])
        step_size = number(group["lr"]) / (1 - beta1 ** count_step(state))
        moments = [buffer(state, param, "exp_avg"), buffer(state, param, "exp_inf")]
        eps = number(group["eps"])
        return descend(adamax, group, param, grad, moments, 1 - beta1, beta2, step_size, eps)
