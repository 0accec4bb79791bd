"""PyTorch's wrapper for several devices in one process. reftorch runs the model on one."""

from collections.abc import Sequence
from typing import Any

from reftorch.base import errors
from reftorch.core.device import Device, DeviceLike, accelerator, accelerator_for, device_of
from reftorch.nn.modules.module import Module
from reftorch.nn.parallel.nested import moved

__all__ = ["DataParallel"]


class DataParallel(Module):
    """Runs `module` on the whole batch: on the first of `device_ids`, or else on the cpu.

    That is what PyTorch's does with at most one GPU. Keys in the `state_dict` gain "module.".
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[DeviceLike] | None = None,
        output_device: DeviceLike | None = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        if not isinstance(module, Module):
            raise errors.wrong_type("DataParallel", "module", "a Module", module)
        self.module, self.dim = module, dim
        self.device_ids: list[int] = []
        if accelerator() is not None:
            device = _device(device_ids[0] if device_ids else None)
            self.device_ids = [device.index or 0]
            self.output_device = device if output_device is None else _device(output_device)
            module.to(device)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if not self.device_ids or accelerator() is None:
            return self.module(*inputs, **kwargs)
        inputs, kwargs = moved((inputs, kwargs), _device(self.device_ids[0]))
        return moved(self.module(*inputs, **kwargs), self.output_device)


def _device(device: DeviceLike | None) -> Device:
    return device_of(accelerator_for("DataParallel", device))
