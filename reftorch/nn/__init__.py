"""Neural networks: modules, the functions behind them, and ways to initialise them."""

from reftorch.base.names import explain_missing
from reftorch.nn import attention, functional, init, modules, parallel, parameter, utils
from reftorch.nn.modules import *  # noqa: F403
from reftorch.nn.modules.lazy import (
    LazyBatchNorm1d,
    LazyBatchNorm2d,
    LazyBatchNorm3d,
    LazyConv1d,
    LazyConv2d,
    LazyConv3d,
    LazyConvTranspose1d,
    LazyConvTranspose2d,
    LazyConvTranspose3d,
    LazyLinear,
)
from reftorch.nn.modules.rnn import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNBase, RNNCell, RNNCellBase
from reftorch.nn.modules.transformer import (
    Transformer,
    TransformerDecoder,
    TransformerDecoderLayer,
    TransformerEncoder,
    TransformerEncoderLayer,
)
from reftorch.nn.parallel import DataParallel
from reftorch.nn.parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter

# fmt: off
__all__ = [  # noqa: RUF022
    "attention", "functional", "init", "parallel", "parameter", "utils",
    "Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "DataParallel",
    "RNNBase", "RNN", "LSTM", "GRU", "RNNCellBase", "RNNCell", "LSTMCell", "GRUCell",
    "Transformer", "TransformerEncoder", "TransformerDecoder",
    "TransformerEncoderLayer", "TransformerDecoderLayer",
    "LazyLinear", "LazyConv1d", "LazyConv2d", "LazyConv3d",
    "LazyConvTranspose1d", "LazyConvTranspose2d", "LazyConvTranspose3d",
    "LazyBatchNorm1d", "LazyBatchNorm2d", "LazyBatchNorm3d",
]
# fmt: on
__all__ += modules.__all__


__getattr__ = explain_missing(__name__)
