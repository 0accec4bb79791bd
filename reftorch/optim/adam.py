"""Adam (Kingma and Ba, 2015), and its variant AMSGrad (Reddi, Kale and Kumar, 2018)."""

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
def adam(
    xp: Namespace,
    param: Array,
    grad: Array,
    mean: Array,
    square: Array,
    peak: Array,
    mean_rate: Array,
    square_rate: Array,
    beta2: Array,
    step_size: Array,
    eps: Array,
    decay: Array,
    *,
    maximize: bool,
    decays: bool,
    decoupled: bool,
    amsgrad: bool,
) -> Array:
    param, grad = downhill(param, grad, decay, maximize, decays, decoupled)
    mean = mean + mean_rate * (grad - mean)
    square = beta2 * square + square_rate * grad * grad
    scale = xp.maximum(peak, square) if amsgrad else square
    param = param - step_size * mean / (xp.sqrt(scale) + eps)
    return (param, mean, square, scale) if amsgrad else (param, mean, square)


class Adam(Parameterwise):
    """Adaptive steps, from moving averages of the gradient and of its square.

        m = beta1 * m + (1 - beta1) * grad
        v = beta2 * v + (1 - beta2) * grad²
        param -= lr * m_hat / (sqrt(v_hat) + eps)

    At step t, `m_hat = m / (1 - beta1**t)` and `v_hat = v / (1 - beta2**t)`. With `amsgrad`, v_hat
    comes from the largest v so far.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": tuple(betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults, "lr", "eps", "weight_decay")

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> Update:
        state, amsgrad = self.state[param], bool(group["amsgrad"])
        step = count_step(state)
        mean, square = buffer(state, param, "exp_avg"), buffer(state, param, "exp_avg_sq")
        peak = buffer(state, param, "max_exp_avg_sq") if amsgrad else None

        # Bias correction: both averages start at zero, so they are too small at first. Dividing
        # each by `1 - beta**step` comes to the same as scaling the step size and eps.
        lr, (beta1, beta2) = number(group["lr"]), map(number, group["betas"])
        root_correction = math.sqrt(1 - beta2**step)
        step_size = lr * root_correction / (1 - beta1**step)
        eps = number(group["eps"]) * root_correction
        numbers = (1 - beta1, 1 - beta2, beta2, step_size, eps)
        flags = {"decoupled": bool(group["decoupled_weight_decay"]), "amsgrad": amsgrad}
        return descend(adam, group, param, grad, [mean, square, peak], *numbers, **flags)
