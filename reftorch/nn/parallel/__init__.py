"""Wrappers that spread a batch over several devices."""

from reftorch.base.names import explain_missing
from reftorch.nn.parallel.data_parallel import DataParallel
from reftorch.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel"]

__getattr__ = explain_missing(__name__)
