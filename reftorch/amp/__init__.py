"""Mixed precision: `autocast` picks each operator's dtype, and `GradScaler` guards gradients."""

from reftorch.amp.autocast_mode import autocast, is_autocast_available
from reftorch.amp.custom import custom_bwd, custom_fwd
from reftorch.amp.grad_scaler import GradScaler
from reftorch.base.names import explain_missing

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]

__getattr__ = explain_missing(__name__)
