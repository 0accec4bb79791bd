"""Rectified Adam (Liu and others, 2020)."""

import math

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
def radam(
    xp: Namespace,
    param: Array,
    grad: Array,
    mean: Array,
    square: Array,
    mean_rate: Array,
    square_rate: Array,
    beta2: Array,
    step_size: Array,
    adapts: Array,  # a number and not a flag, so that one kernel serves every step
    eps: Array,
    decay: Array,
    *,
    maximize: bool,
    decays: bool,
    decoupled: bool,
) -> Array:
    param, grad = downhill(param, grad, decay, maximize, decays, decoupled)
    mean = mean + mean_rate * (grad - mean)
    square = beta2 * square + square_rate * grad * grad
    scale = xp.where(adapts > 0, xp.sqrt(square) + eps, 1.0)
    return param - step_size * mean / scale, mean, square


class RAdam(Parameterwise):
    """Rectified Adam, which damps the adaptive step while its variance is still high.

    With Adam's m_hat and v:

        rho_inf = 2 / (1 - beta2) - 1
        rho = rho_inf - 2 * t * beta2**t / (1 - beta2**t)
        r² = (rho - 4) * (rho - 2) * rho_inf / ((rho_inf - 4) * (rho_inf - 2) * rho)
        param -= lr * m_hat * r * sqrt(1 - beta2**t) / (sqrt(v) + eps)
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": tuple(betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "decoupled_weight_decay": decoupled_weight_decay,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults, "lr", "eps", "weight_decay")

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> Update:
        state = self.state[param]
        step, (beta1, beta2) = count_step(state), map(number, group["betas"])
        step_size = number(group["lr"]) / (1 - beta1**step)

        # `square` is like a plain average over rho gradients. With five or fewer it is too noisy to
        # use, and the step is `lr * m_hat`.
        correction = 1 - beta2**step
        rho_inf = 2 / (1 - beta2) - 1
        rho = rho_inf - 2 * step * beta2**step / correction
        adapts = rho > 5
        if adapts:
            r_squared = (rho - 4) * (rho - 2) * rho_inf / ((rho_inf - 4) * (rho_inf - 2) * rho)
            step_size *= math.sqrt(r_squared * correction)

        moments = [buffer(state, param, "exp_avg"), buffer(state, param, "exp_avg_sq")]
        eps, decoupled = number(group["eps"]), bool(group["decoupled_weight_decay"])
        numbers = (1 - beta1, 1 - beta2, beta2, step_size, float(adapts), eps)
        return descend(radam, group, param, grad, moments, *numbers, decoupled=decoupled)
