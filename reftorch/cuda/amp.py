"""`torch.cuda.amp`, the older path of `torch.amp`."""

from reftorch.amp.cuda import GradScaler, autocast, custom_bwd, custom_fwd

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]
