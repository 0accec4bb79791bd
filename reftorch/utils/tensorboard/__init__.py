"""Logging for TensorBoard. Its own package supplies the format of the event files."""

import importlib.util

from reftorch.base.names import explain_missing

if importlib.util.find_spec("tensorboard") is None:
    raise ModuleNotFoundError(
        "logging needs TensorBoard: pip install 'reftorch[tensorboard]'", name="tensorboard"
    )

from reftorch.utils.tensorboard.writer import SummaryWriter

__all__ = ["SummaryWriter"]

__getattr__ = explain_missing(__name__)
