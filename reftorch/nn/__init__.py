"""Neural networks: modules, the functions behind them, and ways to initialise them."""

from reftorch.base.names import explain_missing
from reftorch.nn import attention, functional, init, modules, parallel, parameter, utils
from reftorch.nn.modules import *  # noqa: F403
from reftorch.nn.parallel import DataParallel
from reftorch.nn.parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter

# fmt: off
__all__ = [  # noqa: RUF022
    "attention", "functional", "init", "parallel", "parameter", "utils",
    "Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "DataParallel",
]
# fmt: on
__all__ += modules.__all__


__getattr__ = explain_missing(__name__)
