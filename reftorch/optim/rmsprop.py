"""RMSprop (Tieleman and Hinton, 2012), and its centred form (Graves, 2013)."""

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
def rmsprop(
    xp: Namespace,
    param: Array,
    grad: Array,
    square: Array,
    velocity: Array,
    mean: Array,
    lr: Array,
    alpha: Array,
    rate: Array,
    momentum: Array,
    eps: Array,
    decay: Array,
    *,
    maximize: bool,
    decays: bool,
    has_momentum: bool,
    centered: bool,
) -> Array:
    param, grad = downhill(param, grad, decay, maximize, decays)
    square = alpha * square + rate * grad * grad
    if centered:
        mean = mean + rate * (grad - mean)
    direction = grad / (xp.sqrt(square - mean * mean if centered else square) + eps)
    if has_momentum:
        direction = momentum * velocity + direction
    written = [param - lr * direction, square]
    if has_momentum:
        written.append(direction)
    return (*written, mean) if centered else tuple(written)


class RMSprop(Parameterwise):
    """Divides the gradient by its moving root mean square.

        v = alpha * v + (1 - alpha) * grad²
        param -= lr * grad / (sqrt(v) + eps)

    If `centered`, the square of the gradient's moving average is subtracted under the root. With
    `momentum`, the quotient goes through a velocity, as in SGD.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "centered": centered,
            "weight_decay": weight_decay,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults, "lr", "eps", "momentum", "weight_decay", "alpha")

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> Update:
        state, alpha, momentum = (
            self.state[param],
            number(group["alpha"]),
            number(group["momentum"]),
        )
        count_step(state)
        square = buffer(state, param, "square_avg")
        velocity = buffer(state, param, "momentum_buffer") if momentum > 0 else None
        mean = buffer(state, param, "grad_avg") if group["centered"] else None
        numbers = (number(group["lr"]), alpha, 1 - alpha, momentum, number(group["eps"]))
        flags = {"has_momentum": velocity is not None, "centered": mean is not None}
        return descend(rmsprop, group, param, grad, [square, velocity, mean], *numbers, **flags)
