"""Tools that work on the parameters of a whole model, and on batches of sequences."""

from reftorch.base.names import explain_missing
from reftorch.nn.utils import rnn
from reftorch.nn.utils.clip_grad import clip_grad_norm_, clip_grad_value_
from reftorch.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "rnn",
    "vector_to_parameters",
]


__getattr__ = explain_missing(__name__)
