"""Stochastic gradient descent."""

from reftorch.base import errors
from reftorch.compute.formula import Array, Namespace, formula
from reftorch.core.tensor import Tensor
from reftorch.ops.creation import zeros_like
from reftorch.ops.evaluate import update
from reftorch.optim.optimizer import Group, Params
from reftorch.optim.parameterwise import Parameterwise, number


@formula
def sgd(
    xp: Namespace,
    param: Array,
    grad: Array,
    velocity: Array,
    lr: Array,
    weight_decay: Array,
    momentum: Array,
    gain: Array,
    *,
    maximize: bool,
    decays: bool,
    has_momentum: bool,
    nesterov: bool,
) -> Array:
    if maximize:
        grad = -grad
    if decays:
        grad = grad + weight_decay * param
    if not has_momentum:
        return param - lr * grad
    velocity = momentum * velocity + gain * grad
    direction = grad + momentum * velocity if nesterov else velocity
    return param - lr * direction, velocity


class SGD(Parameterwise):
    """Step against the gradient or, with `momentum`, against a fading sum of the gradients."""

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

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        momentum, weight_decay = number(group["momentum"]), number(group["weight_decay"])
        written, gain = [param], 1 - number(group["dampening"])
        if momentum:
            state = self.state[param]
            if state.get("momentum_buffer") is None:
                # The velocity starts as the first gradient, undamped.
                state["momentum_buffer"], gain = zeros_like(param), 1.0
            written.append(state["momentum_buffer"])
        update(
            written,
            sgd,
            *(param, grad, written[1] if momentum else 0.0),
            *(number(group["lr"]), weight_decay, momentum, gain),
            maximize=bool(group["maximize"]),
            decays=weight_decay != 0,
            has_momentum=momentum != 0,
            nesterov=bool(group["nesterov"]),
        )
