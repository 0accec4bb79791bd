"""Learning rates that rise and fall while the momentum does the opposite (Smith, 2017 and 2018)."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from reftorch.base import errors
from reftorch.optim.lr_scheduler.functions import load_attributes, saved_attributes
from reftorch.optim.lr_scheduler.scheduler import BuiltIn, Rate, set_option
from reftorch.optim.optimizer import Group, Optimizer

PerGroup = float | Sequence[float]


class _Cycling(BuiltIn):
    def _prepare_momentum(self, lowest: PerGroup, highest: PerGroup, is_new: bool) -> None:
        if not {"momentum", "betas"} & set(self.optimizer.defaults):
            problem = f"{type(self.optimizer).__name__} has no momentum to cycle"
            raise errors.value(type(self).__name__, problem, "pass cycle_momentum=False")
        self.use_beta1 = "betas" in self.optimizer.defaults
        lows = self._per_group("base_momentum", lowest)
        highs = self._per_group("max_momentum", highest)
        if is_new:
            for group, low, high in zip(self.optimizer.param_groups, lows, highs):
                group.update(max_momentum=high, base_momentum=low)

    def _set_momentum(self, group: Group, momentum: float) -> None:
        if self.use_beta1:
            group["betas"] = (momentum, *group["betas"][1:])
        else:
            group["momentum"] = momentum


class CyclicLR(_Cycling):
    """Move in straight lines from `base_lr` to `max_lr` and back, batch by batch.

    The peaks stay level ("triangular"), halve each cycle ("triangular2"), shrink by `gamma` each
    batch ("exp_range"), or follow `scale_fn` of the cycle's or the batch's number.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        if scale_fn is None:
            if mode not in ("triangular", "triangular2", "exp_range"):
                problem = f"mode must be 'triangular', 'triangular2' or 'exp_range', not {mode!r}"
                raise errors.value("CyclicLR", problem)
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        base_lrs, self.max_lrs = (
            self._per_group("base_lr", base_lr),
            self._per_group("max_lr", max_lr),
        )
        down = step_size_up if step_size_down is None else step_size_down
        self.total_size = float(step_size_up + down)
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self.scale_mode = mode, gamma, scale_mode
        self._scale_fn_custom, self.cycle_momentum = scale_fn, cycle_momentum
        if cycle_momentum:
            self._prepare_momentum(base_momentum, max_momentum, last_epoch == -1)
            self.base_momentums = self._per_group("base_momentum", base_momentum)
            self.max_momentums = self._per_group("max_momentum", max_momentum)
        if last_epoch == -1:
            for group, rate in zip(optimizer.param_groups, base_lrs):
                set_option(group, "lr", rate)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        """How high the peak is, at a cycle's or a batch's number."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "exp_range":
            return math.pow(self.gamma, x)
        return math.pow(0.5, x - 1) if self.mode == "triangular2" else 1.0

    def _next_rates(self) -> list[Rate]:
        position = 1 + self.last_epoch / self.total_size  # cycles count from 1
        cycle = math.floor(position)
        share, top = position - cycle, self.step_ratio
        height = share / top if share <= top else (share - 1) / (top - 1)
        scale = self.scale_fn(cycle if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            groups = self.optimizer.param_groups
            for group, low, high in zip(groups, self.base_momentums, self.max_momentums):
                self._set_momentum(group, high - (high - low) * height * scale)
        return [
            low + (high - low) * height * scale for low, high in zip(self.base_lrs, self.max_lrs)
        ]

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_scale_fn_custom": saved_attributes(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        load_attributes(self._scale_fn_custom, state_dict["_scale_fn_custom"])
        super().load_state_dict({**state_dict, "_scale_fn_custom": self._scale_fn_custom})


# The turning points of OneCycleLR, as the names under which each group keeps their values.
_START = ("initial_lr", "max_momentum")
_PEAK = ("max_lr", "base_momentum")
_END = ("min_lr", "max_momentum")


def _phase(end_step: float, start: tuple[str, str], end: tuple[str, str]) -> dict[str, Any]:
    rates = {"start_lr": start[0], "end_lr": end[0]}
    return {"end_step": end_step, **rates, "start_momentum": start[1], "end_momentum": end[1]}


class OneCycleLR(_Cycling):
    """Rise to `max_lr` over the first `pct_start` of all batches, and then fall to almost nothing.

    The rate starts at `max_lr / div_factor`, and ends at that over `final_div_factor`. With
    `three_phase` it first comes back to the start as fast as it rose.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        if not (isinstance(pct_start, float) and 0 <= pct_start <= 1):
            raise errors.value("OneCycleLR", f"pct_start must be a float in [0, 1]: {pct_start}")
        if anneal_strategy not in ("cos", "linear"):
            problem = f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}"
            raise errors.value("OneCycleLR", problem)
        self.total_steps = steps = _total_steps(total_steps, epochs, steps_per_epoch)
        rising, last = pct_start * steps, steps - 1
        if three_phase:
            falling = [_phase(2 * rising - 2, _PEAK, _START), _phase(last, _START, _END)]
        else:
            falling = [_phase(last, _PEAK, _END)]
        self._schedule_phases = [_phase(rising - 1, _START, _PEAK), *falling]
        self._anneal_func_type, self.cycle_momentum = anneal_strategy, cycle_momentum
        peaks = self._per_group("max_lr", max_lr)
        if last_epoch == -1:
            for group, peak in zip(optimizer.param_groups, peaks):
                start = peak / div_factor
                group.update(initial_lr=start, max_lr=peak, min_lr=start / final_div_factor)
        if cycle_momentum:
            self._prepare_momentum(base_momentum, max_momentum, last_epoch == -1)
        super().__init__(optimizer, last_epoch)

    def _next_rates(self) -> list[Rate]:
        if self.last_epoch > self.total_steps:
            problem = f"stepped {self.last_epoch} times, but total_steps is {self.total_steps}"
            raise errors.value("OneCycleLR", problem)
        phase, share = self._current_phase()
        rates = []
        for group in self.optimizer.param_groups:
            rates.append(self._between(group[phase["start_lr"]], group[phase["end_lr"]], share))
            if self.cycle_momentum:
                start, end = group[phase["start_momentum"]], group[phase["end_momentum"]]
                self._set_momentum(group, self._between(start, end, share))
        return rates

    def _current_phase(self) -> tuple[dict[str, Any], float]:
        """The phase, and the share of it that is over. The last one runs on past its end."""
        start = 0.0
        for phase in self._schedule_phases:
            if self.last_epoch <= phase["end_step"] or phase is self._schedule_phases[-1]:
                break
            start = phase["end_step"]
        length = phase["end_step"] - start
        return phase, (self.last_epoch - start) / length if length else 1.0

    def _between(self, start: float, end: float, share: float) -> float:
        if self._anneal_func_type == "linear":
            return start + (end - start) * share
        return end + (start - end) / 2 * (1 + math.cos(math.pi * share))


def _total_steps(total_steps: int | None, epochs: int | None, steps_per_epoch: int | None) -> int:
    given = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
    counts = [count for count in given if isinstance(count, int) and count > 0]
    if len(counts) < len(given):
        problem = "give total_steps, or both epochs and steps_per_epoch, as positive integers"
        raise errors.value("OneCycleLR", f"{problem}; got {', '.join(map(str, given))}")
    return math.prod(counts)
