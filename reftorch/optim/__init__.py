"""Optimizers. Each one's update is a single formula, written into the parameter in place."""

from reftorch.base.names import explain_missing
from reftorch.optim.adam import Adam
from reftorch.optim.adamw import AdamW
from reftorch.optim.optimizer import Optimizer
from reftorch.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]


__getattr__ = explain_missing(__name__)
