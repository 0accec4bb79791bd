"""Neural networks: modules, the functions behind them, and ways to initialise them."""

from reftorch.base.names import explain_missing
from reftorch.nn import functional, init, modules, utils
from reftorch.nn.modules import *  # noqa: F403
from reftorch.nn.modules.rnn import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNBase, RNNCell, RNNCellBase
from reftorch.nn.modules.transformer import (
    Transformer,
    TransformerDecoder,
    TransformerDecoderLayer,
    TransformerEncoder,
    TransformerEncoderLayer,
)
from reftorch.nn.parameter import Buffer, Parameter

__all__ = ["Buffer", "Parameter", "functional", "init", "utils"]
__all__ += ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]
__all__ += ["Transformer", "TransformerDecoder", "TransformerEncoder"]
__all__ += ["TransformerDecoderLayer", "TransformerEncoderLayer"]
__all__ += modules.__all__


__getattr__ = explain_missing(__name__)
