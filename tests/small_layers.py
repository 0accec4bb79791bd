"""A small instance of each kind of layer, its inputs, and what older PyTorch releases lacked."""

from collections.abc import Callable
from typing import NamedTuple

from oracle import sample


class Layer(NamedTuple):
    make: Callable
    shapes: list
    newer: str = ""  # attributes, parameters and buffers
    labels: bool = False  # whether class labels follow the inputs

    def inputs(self, torch):
        floats = [sample(torch, *shape, seed=seed) for seed, shape in enumerate(self.shapes)]
        return [*floats, torch.tensor([0, 2])] if self.labels else floats


ROWS, IMAGE, VOLUME, STEPS = (2, 4), (1, 2, 4, 4), (1, 1, 2, 2, 2), (3, 2, 4)
_ATTENTION = "batch_first kdim vdim q_proj_weight k_proj_weight v_proj_weight _qkv_same_embed_dim"
_TRANSFORMER = f"{_ATTENTION} activation norm_first mask_check use_nested_tensor"
_NORM = "num_batches_tracked track_running_stats"

LAYERS = {
    "Linear": Layer(lambda nn: nn.Linear(4, 2), [ROWS]),
    "Conv2d": Layer(lambda nn: nn.Conv2d(2, 1, 2), [IMAGE], "padding_mode"),
    "ConvTranspose2d": Layer(lambda nn: nn.ConvTranspose2d(2, 1, 2), [IMAGE], "padding_mode"),
    "AvgPool2d": Layer(lambda nn: nn.AvgPool2d(2), [IMAGE], "divisor_override"),
    "AvgPool3d": Layer(
        lambda nn: nn.AvgPool3d(2), [VOLUME], "divisor_override padding ceil_mode count_include_pad"
    ),
    "MaxPool2d": Layer(lambda nn: nn.MaxPool2d(2), [IMAGE]),
    "ReflectionPad2d": Layer(lambda nn: nn.ReflectionPad2d(1), [IMAGE]),
    "Upsample": Layer(
        lambda nn: nn.Upsample(scale_factor=2), [IMAGE], "align_corners recompute_scale_factor"
    ),
    "BatchNorm2d": Layer(lambda nn: nn.BatchNorm2d(2), [IMAGE], _NORM),
    "InstanceNorm2d": Layer(lambda nn: nn.InstanceNorm2d(2), [IMAGE], _NORM),
    "GELU": Layer(lambda nn: nn.GELU(), [ROWS], "approximate"),
    "Hardswish": Layer(lambda nn: nn.Hardswish(), [ROWS], "inplace"),
    "Hardsigmoid": Layer(lambda nn: nn.Hardsigmoid(), [ROWS], "inplace"),
    "PReLU": Layer(lambda nn: nn.PReLU(), [ROWS], "init"),
    "Softmax": Layer(lambda nn: nn.Softmax(), [ROWS], "dim"),
    "LogSoftmax": Layer(lambda nn: nn.LogSoftmax(), [ROWS], "dim"),
    "Embedding": Layer(lambda nn: nn.Embedding(3, 2), [], "sparse", labels=True),
    "PairwiseDistance": Layer(lambda nn: nn.PairwiseDistance(), [ROWS] * 2, "keepdim"),
    "NLLLoss": Layer(lambda nn: nn.NLLLoss(), [ROWS], "ignore_index", labels=True),
    "CrossEntropyLoss": Layer(
        lambda nn: nn.CrossEntropyLoss(), [ROWS], "ignore_index label_smoothing", labels=True
    ),
    "BCEWithLogitsLoss": Layer(lambda nn: nn.BCEWithLogitsLoss(), [ROWS] * 2, "pos_weight"),
    "SmoothL1Loss": Layer(lambda nn: nn.SmoothL1Loss(), [ROWS] * 2, "beta"),
    "KLDivLoss": Layer(lambda nn: nn.KLDivLoss(reduction="none"), [ROWS] * 2, "log_target"),
    "PoissonNLLLoss": Layer(lambda nn: nn.PoissonNLLLoss(), [ROWS] * 2, "eps"),
    "RNN": Layer(lambda nn: nn.RNN(4, 2, nonlinearity="relu"), [STEPS], "nonlinearity proj_size"),
    "LSTM": Layer(lambda nn: nn.LSTM(4, 2), [STEPS], "proj_size"),
    "GRUCell": Layer(lambda nn: nn.GRUCell(4, 2), [ROWS]),
    "MultiheadAttention": Layer(lambda nn: nn.MultiheadAttention(4, 2), [STEPS] * 3, _ATTENTION),
    "Transformer": Layer(lambda nn: nn.Transformer(4, 2, 1, 1, 4, 0.0), [STEPS] * 2, _TRANSFORMER),
}
