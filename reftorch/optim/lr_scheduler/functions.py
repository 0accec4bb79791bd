"""Schedules that the user gives as a function of the epoch."""

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from reftorch.base import errors
from reftorch.optim.lr_scheduler.scheduler import BuiltIn, Rate
from reftorch.optim.optimizer import Optimizer

Schedule = Callable[[int], float]


def saved_attributes(function: object) -> dict[str, Any] | None:
    """A function can't be saved, but the attributes of a callable object can."""
    if isinstance(function, FunctionType) or not hasattr(function, "__dict__"):
        return None
    return dict(vars(function))


def load_attributes(function: object, saved: dict[str, Any] | None) -> None:
    if saved:
        vars(function).update(saved)


class _ByFunction(BuiltIn):
    def __init__(
        self, optimizer: Optimizer, lr_lambda: Schedule | Sequence[Schedule], last_epoch: int = -1
    ) -> None:
        self._attach(optimizer)
        self.lr_lambdas = self._per_group("lr_lambda", lr_lambda)
        for function in self.lr_lambdas:
            if not callable(function):
                raise errors.wrong_type(type(self).__name__, "lr_lambda", "a function", function)
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        saved = [saved_attributes(function) for function in self.lr_lambdas]
        return {**super().state_dict(), "lr_lambdas": saved}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for function, saved in zip(self.lr_lambdas, state_dict["lr_lambdas"]):
            load_attributes(function, saved)
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})

    def _scaled(self, rates: list[Rate]) -> list[Rate]:
        return [rate * scale(self.last_epoch) for rate, scale in zip(rates, self.lr_lambdas)]


class LambdaLR(_ByFunction):
    """The rate is the starting one times `lr_lambda(epoch)`."""

    def _next_rates(self) -> list[Rate]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_ByFunction):
    """The rate is the previous one times `lr_lambda(epoch)`."""

    def _next_rates(self) -> list[Rate]:
        return self._current_rates() if self._is_initial else self._scaled(self._current_rates())
