"""Stochastic gradient descent."""

from reftorch.base import errors
from reftorch.compute.formula import Array, Namespace, formula
from reftorch.core.tensor import Tensor
from reftorch.operators.updates import Update
from reftorch.optim.optimizer import Group, Params
from reftorch.optim.parameterwise import (
    Parameterwise,
    buffer,
    descend,
    downhill,
    number,
)


@formula
def sgd(
    xp: Namespace,
    param: Array,
    grad: Array,
    velocity: Array,
    lr: Array,
    momentum: Array,
    gain: Array,
    decay: Array,
    *,
    maximize: bool,
    decays: bool,
    has_momentum: bool,
    nesterov: bool,
) -> Array:
    param, grad = downhill(param, grad, decay, maximize, decays)
    if not has_momentum:
        return param - lr * grad
    velocity = momentum * velocity + gain * grad
    direction = grad + momentum * velocity if nesterov else velocity
    return param - lr * direction, velocity


class SGD(Parameterwise):
    """Stochastic gradient descent, with optional momentum.

        velocity = momentum * velocity + (1 - dampening) * grad
        param -= lr * velocity

    Without momentum the step is `lr * grad`. With `nesterov`, `lr * (grad + momentum * velocity)`.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise errors.value("SGD", "nesterov needs a positive momentum and no dampening")
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults, "lr", "momentum", "weight_decay")

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> Update:
        momentum, gain, velocity = number(group["momentum"]), 1 - number(group["dampening"]), None
        if momentum:
            state = self.state[param]
            if state.get("momentum_buffer") is None:
                gain = 1.0  # the velocity starts as the first gradient, undamped
            velocity = buffer(state, param, "momentum_buffer")
        flags = {"has_momentum": momentum != 0, "nesterov": bool(group["nesterov"])}
        return descend(
            sgd, group, param, grad, [velocity], number(group["lr"]), momentum, gain, **flags
        )
