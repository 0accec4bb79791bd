"""What the layers of older PyTorch releases lack.

Unpickling runs no `__init__`, so a whole model has only the attributes of the release that saved
it. Each newer one gets the value under which the layer behaves as it did then.
"""

from collections.abc import Callable
from typing import Any

from reftorch.base import dtypes
from reftorch.nn.functional import relu
from reftorch.nn.modules.members import Members

_Settings = dict[str, Any]

# By the name of a class of ours, since those import this file. A base covers its subclasses.
_NEWER_SETTINGS: dict[str, _Settings] = {
    "_MaybeInPlace": {"inplace": False},
    "GELU": {"approximate": "none"},
    "PReLU": {"init": 0.25},
    "_AlongDim": {"dim": None},
    "_ConvNd": {"padding_mode": "zeros"},
    "_AvgPoolNd": {"padding": 0, "ceil_mode": False, "count_include_pad": True},
    "AvgPool2d": {"divisor_override": None},
    "AvgPool3d": {"divisor_override": None},
    "Upsample": {"align_corners": None, "recompute_scale_factor": None},
    "Embedding": {"sparse": False},
    "_BatchNorm": {"track_running_stats": True},
    "_InstanceNorm": {"track_running_stats": False},
    "PairwiseDistance": {"keepdim": False},
    "NLLLoss": {"ignore_index": -100},
    "CrossEntropyLoss": {"ignore_index": -100, "label_smoothing": 0.0},
    "BCEWithLogitsLoss": {"pos_weight": None},
    "SmoothL1Loss": {"beta": 1.0},
    "KLDivLoss": {"log_target": False},
    "PoissonNLLLoss": {"eps": 1e-8},
    "RNNBase": {"proj_size": 0},
    "MultiheadAttention": {
        "batch_first": False,
        "add_zero_attn": False,
        **dict.fromkeys(("bias_k", "bias_v", "q_proj_weight", "k_proj_weight", "v_proj_weight")),
    },
    "_TransformerLayer": {"activation": relu, "norm_first": False},
    "TransformerEncoder": {"enable_nested_tensor": False, "mask_check": True},
    "Transformer": {"batch_first": False},
}


def upgrade(module: Members) -> None:
    """Add what is missing to a module that has just been unpickled."""
    for cls in type(module).__mro__:
        if cls.__module__.startswith("reftorch.nn."):
            _add_missing(module, _NEWER_SETTINGS.get(cls.__name__, {}))
            if cls.__name__ in _DERIVED:
                _DERIVED[cls.__name__](module)


def _add_missing(module: Members, settings: _Settings) -> None:
    tables = (vars(module), module._parameters, module._buffers, module._modules)
    for name, value in settings.items():
        if not any(name in table for table in tables):
            vars(module)[name] = value


def _count_batches(norm: Members) -> None:
    if "num_batches_tracked" not in norm._buffers.keys() | vars(norm).keys():
        mean = norm._buffers.get("running_mean")
        counter = None if mean is None else mean.new_zeros((), dtype=dtypes.int64)
        norm._buffers["num_batches_tracked"] = counter


def _name_reduction(loss: Members) -> None:
    """It was first two flags, and then for one release "mean" had a longer name."""
    state = vars(loss)
    if state.get("reduction") == "elementwise_mean":
        state["reduction"] = "mean"
    elif "reduction" not in state and "size_average" in state:
        reduction = "mean" if state["size_average"] else "sum"
        _add_missing(loss, {"reduction": reduction if state.get("reduce", True) else "none"})


def _name_nonlinearity(rnn: Members) -> None:
    _add_missing(rnn, {"nonlinearity": "relu" if vars(rnn).get("mode") == "RNN_RELU" else "tanh"})


def _size_keys_and_values(attention: Members) -> None:
    _add_missing(attention, dict.fromkeys(("kdim", "vdim"), vars(attention).get("embed_dim")))


# The settings that follow from others.
_DERIVED: dict[str, Callable[[Members], None]] = {
    "_NormBase": _count_batches,
    "_Loss": _name_reduction,
    "RNN": _name_nonlinearity,
    "MultiheadAttention": _size_keys_and_values,
    "ParameterList": lambda module: _add_missing(module, {"_size": len(module._parameters)}),
    "ParameterDict": lambda module: _add_missing(
        module, {"_keys": dict.fromkeys(module._parameters)}
    ),
}
