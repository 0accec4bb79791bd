"""Schedulers, which change an optimizer's learning rates as training goes on."""

from reftorch.base.names import explain_missing
from reftorch.optim.lr_scheduler.combining import ChainedScheduler, SequentialLR
from reftorch.optim.lr_scheduler.cosine import CosineAnnealingLR, CosineAnnealingWarmRestarts
from reftorch.optim.lr_scheduler.cycles import CyclicLR, OneCycleLR
from reftorch.optim.lr_scheduler.factors import (
    ConstantLR,
    ExponentialLR,
    LinearLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)
from reftorch.optim.lr_scheduler.functions import LambdaLR, MultiplicativeLR
from reftorch.optim.lr_scheduler.plateau import ReduceLROnPlateau
from reftorch.optim.lr_scheduler.scheduler import LRScheduler, _LRScheduler

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
    "_LRScheduler",
]


__getattr__ = explain_missing(__name__)
