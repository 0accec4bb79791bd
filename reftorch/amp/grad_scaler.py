"""Loss scaling (Micikevicius and others, 2018), with a scale that adjusts itself."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from reftorch.base import dtypes, errors
from reftorch.base.frames import entry_point
from reftorch.compute.backend import Backend
from reftorch.core.device import DeviceLike, has_accelerator
from reftorch.core.grad_mode import no_grad
from reftorch.core.tensor import Tensor
from reftorch.operators.creation import tensor
from reftorch.operators.joining import stack

if TYPE_CHECKING:
    from reftorch.optim.optimizer import Optimizer


class GradScaler:
    """Multiplies the loss, so that small gradients survive float16, and then divides them back.

    A step whose gradients overflowed is skipped, and the scale backs off. After `growth_interval`
    good steps in a row it grows again. A scaler that is not enabled passes everything through.
    """

    @entry_point
    def __init__(
        self,
        device: DeviceLike = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and device == "cuda" and not has_accelerator():
            problem = "CUDA is not available, since no accelerator is chosen"
            warnings.warn(f"GradScaler: {problem}. Disabling.", stacklevel=3)
            enabled = False
        if enabled and not growth_factor > 1:
            raise errors.assertion("GradScaler", f"growth_factor must exceed 1: {growth_factor}")
        if enabled and not backoff_factor < 1:
            problem = f"backoff_factor must be below 1: {backoff_factor}"
            raise errors.assertion("GradScaler", problem)
        self._enabled = enabled
        self._scale = init_scale
        self._growth_factor = growth_factor
        self._backoff_factor = backoff_factor
        self._growth_interval = growth_interval
        self._growth_tracker = 0  # the good steps since the scale last changed
        self._has_scaled = False
        # Since the last update, by the optimizer's id:
        self._overflowed: dict[int, bool | None] = {}  # None if it had no gradients
        self._stepped: set[int] = set()

    @entry_point
    def scale(self, outputs: Any) -> Any:
        """A tensor, or all those in an iterable, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            self._has_scaled, self._scale = True, _as_float32(self._scale)
            # As a tensor, the scale widens a float16 loss, which would otherwise overflow.
            return outputs * outputs.new_full((), self._scale, dtype=dtypes.float32)
        if not isinstance(outputs, Iterable):
            problem = f"outputs must be tensors, not {type(outputs).__name__}"
            raise errors.value("GradScaler.scale", problem)
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, (list, tuple)) else scaled

    @entry_point
    @no_grad()
    def unscale_(self, optimizer: "Optimizer") -> None:
        """Divide the gradients by the scale now, for instance to clip them before `step`."""
        if not self._enabled:
            return
        name = "GradScaler.unscale_"
        self._check_scaled(name)
        if id(optimizer) in self._overflowed:
            problem = "unscale_() or step() has already been called since the last update()"
            raise errors.runtime(name, problem)
        params = [param for group in optimizer.param_groups for param in group["params"]]
        grads = [param.grad for param in params if param.grad is not None]
        if any(grad.dtype is dtypes.float16 for grad in grads):
            hint = "keep the parameters in float32, and let autocast choose the dtypes"
            raise errors.value(name, "Attempting to unscale FP16 gradients", hint)
        self._overflowed[id(optimizer)] = not _all_finite(grads) if grads else None
        inverse = _as_float32(1 / self._scale) if self._scale else math.inf
        for grad in grads:
            grad.mul_(inverse)

    @entry_point
    def step(self, optimizer: "Optimizer", *args: Any, **kwargs: Any) -> Any:
        """Unscale the gradients if need be, and step unless one of them is infinite or NaN."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        name = "GradScaler.step"
        if "closure" in kwargs:
            raise errors.runtime(name, "a closure's gradients could not be unscaled")
        self._check_scaled(name)
        if id(optimizer) in self._stepped:
            raise errors.runtime(name, "step() has already been called since the last update()")
        if id(optimizer) not in self._overflowed:
            self.unscale_(optimizer)
        if self._overflowed[id(optimizer)] is None:
            hint = "call scaler.scale(loss).backward() first"
            raise errors.assertion(name, "none of the optimizer's parameters has a gradient", hint)
        result = None if self._overflowed[id(optimizer)] else optimizer.step(*args, **kwargs)
        self._stepped.add(id(optimizer))
        return result

    @entry_point
    def update(self, new_scale: float | Tensor | None = None) -> None:
        """End the iteration, and adjust the scale or set it to `new_scale`."""
        if not self._enabled:
            return
        name = "GradScaler.update"
        self._check_scaled(name)
        if isinstance(new_scale, Tensor) and new_scale.numel() != 1:
            raise errors.assertion(name, f"new_scale must be one number, not {new_scale.numel()}")
        if new_scale is not None:
            self._scale = _as_float32(float(new_scale))
        elif all(verdict is None for verdict in self._overflowed.values()):
            raise errors.assertion(name, "no gradients were checked", "call scaler.step() first")
        else:
            self._adjust(any(self._overflowed.values()))
        self._overflowed.clear()
        self._stepped.clear()

    def _adjust(self, overflowed: bool) -> None:
        self._growth_tracker += 1
        if overflowed:
            self._scale, self._growth_tracker = _as_float32(self._scale * self._backoff_factor), 0
        elif self._growth_tracker == self._growth_interval:
            grown = _as_float32(self._scale * self._growth_factor)
            self._scale, self._growth_tracker = grown if math.isfinite(grown) else self._scale, 0

    def _check_scaled(self, name: str) -> None:
        if not self._has_scaled:
            hint = "call scaler.scale(loss).backward() in place of loss.backward()"
            raise errors.assertion(name, "no loss has been scaled", hint)

    def is_enabled(self) -> bool:
        return self._enabled

    def get_scale(self) -> float:
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        self._growth_interval = new_interval

    def state_dict(self) -> dict[str, Any]:
        """The scale and how it adjusts, or nothing if the scaler is not enabled."""
        return {key: getattr(self, name) for key, name in _SAVED.items() if self._enabled}

    @entry_point
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take on what `state_dict` returned. A scaler that is not enabled ignores it."""
        if not self._enabled:
            return
        if not state_dict:
            problem = "the state is empty, as that of a scaler that is not enabled is"
            raise errors.runtime("GradScaler.load_state_dict", problem)
        vars(self).update({name: state_dict[key] for key, name in _SAVED.items()})


_SAVED = {
    "scale": "_scale",
    "growth_factor": "_growth_factor",
    "backoff_factor": "_backoff_factor",
    "growth_interval": "_growth_interval",
    "_growth_tracker": "_growth_tracker",
}


def _as_float32(value: float) -> float:
    return float(tensor(value, dtype=dtypes.float64, device="cpu").float())


def _all_finite(grads: list[Tensor]) -> bool:
    """Waits for each device only once."""
    verdicts: dict[Backend, list[Tensor]] = defaultdict(list)
    for grad in grads:
        verdicts[grad._backend].append(grad.isfinite().all())
    return all(stack(each).all() for each in verdicts.values())
