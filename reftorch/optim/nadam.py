"""NAdam (Dozat, 2016)."""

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
    host_scalar,
    number,
)


@formula
def nadam(
    xp: Namespace,
    param: Array,
    grad: Array,
    mean: Array,
    square: Array,
    mean_rate: Array,
    square_rate: Array,
    beta2: Array,
    grad_step: Array,
    mean_step: Array,
    correction: Array,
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
    scale = xp.sqrt(square / correction) + eps
    return param - (grad_step * grad + mean_step * mean) / scale, mean, square


class NAdam(Parameterwise):
    """Adam with Nesterov momentum.

    With Adam's m and v_hat, and `P = mu_1 * ... * mu_t`:

        mu_t = beta1 * (1 - 0.96**(t * momentum_decay) / 2)
        m_hat = (1 - mu_t) * grad / (1 - P) + mu_(t+1) * m / (1 - P * mu_(t+1))
        param -= lr * m_hat / (sqrt(v_hat) + eps)
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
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
            "momentum_decay": momentum_decay,
            "decoupled_weight_decay": decoupled_weight_decay,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults, "lr", "eps", "weight_decay", "momentum_decay")

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> Update:
        state, lr = self.state[param], number(group["lr"])
        step, (beta1, beta2) = count_step(state), map(number, group["betas"])

        # The momentum `mu` warms up from half of beta1, so the mean's bias is the product of all
        # the momenta so far, and not a power of one.
        warming = number(group["momentum_decay"])
        mu, next_mu = (beta1 * (1 - 0.5 * 0.96 ** (t * warming)) for t in (step, step + 1))
        product = state.get("mu_product", 1.0)
        product = product.cpu() if isinstance(product, Tensor) else host_scalar(product)
        state["mu_product"] = product.mul_(mu)
        grad_step = lr * (1 - mu) / (1 - product.item())
        mean_step = lr * next_mu / (1 - product.item() * next_mu)

        moments = [buffer(state, param, "exp_avg"), buffer(state, param, "exp_avg_sq")]
        eps, decoupled = number(group["eps"]), bool(group["decoupled_weight_decay"])
        numbers = (1 - beta1, 1 - beta2, beta2, grad_step, mean_step, 1 - beta2**step, eps)
        return descend(nadam, group, param, grad, moments, *numbers, decoupled=decoupled)
