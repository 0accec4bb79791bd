"""A schedule that follows how training is going."""

import math
from collections.abc import Sequence
from typing import Any

from reftorch.base import errors
from reftorch.base.frames import entry_point
from reftorch.optim.lr_scheduler.scheduler import LRScheduler, Rate, warn_of_epoch
from reftorch.optim.optimizer import Optimizer

_NAME = "ReduceLROnPlateau"


class ReduceLROnPlateau(LRScheduler):
    """Multiply the rate by `factor` when a metric has not improved for over `patience` epochs.

    An improvement beats the best value by `threshold`, which is relative ("rel") or absolute
    ("abs"). After a reduction, `cooldown` epochs are not counted.
    """

    @entry_point
    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        if factor >= 1:
            raise errors.value(_NAME, f"factor must be below 1, got {factor}")
        if mode not in ("min", "max"):
            raise errors.value(_NAME, f"mode must be 'min' or 'max', not {mode!r}")
        if threshold_mode not in ("rel", "abs"):
            raise errors.value(_NAME, f"threshold_mode is 'rel' or 'abs', not {threshold_mode!r}")
        self._attach(optimizer)
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.factor, self.patience, self.cooldown, self.eps = factor, patience, cooldown, eps
        self.min_lrs = self._per_group("min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, (list, tuple)) else min_lr
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._current_rates()

    @property
    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    @entry_point
    def step(self, metrics: Any, epoch: Any = None) -> None:  # type: ignore[override]
        """Take note of this epoch's metric, such as the validation loss."""
        metric = float(metrics)
        if epoch is not None:
            warn_of_epoch()
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self._is_better(metric, self.best):
            self.best, self.num_bad_epochs = metric, 0
        else:
            self.num_bad_epochs += 1
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._set_rates(self._reduced_rates())
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = self._current_rates()

    def _is_better(self, metric: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return metric < bar if self.mode == "min" else metric > bar

    def _reduced_rates(self) -> list[Rate]:
        rates = self._current_rates()
        if len(rates) != len(self.min_lrs):
            if self.default_min_lr is None:
                raise errors.runtime(_NAME, "a group was added, and min_lrs has no value for it")
            self.min_lrs = [self.default_min_lr] * len(rates)
        reduced = [max(float(rate) * self.factor, low) for rate, low in zip(rates, self.min_lrs)]
        return [new if float(old) - new > self.eps else old for old, new in zip(rates, reduced)]
