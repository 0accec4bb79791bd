"""Whole models to save: every layer, and models that hold functions, hooks and other layers."""

import copy
import functools

import reftorch as torch
import reftorch.nn.functional as F
from reftorch import nn
from release import user_code

ROWS, SEQUENCE = (3, 4), (3, 2, 4)
SPATIAL = {1: (2, 2, 4), 2: (2, 2, 3, 3), 3: (1, 2, 3, 3, 3)}
LABELS, SIGNS = [1, 0, 3], [1.0, -1.0, 1.0]

# Each layer's name and arguments, and its inputs: the shape of a random one, or a list of values.
ACTIVATIONS = """CELU ELU GELU GLU SELU Hardshrink Hardsigmoid Hardswish Hardtanh Identity LeakyReLU
    LogSigmoid Mish PReLU ReLU ReLU6 SiLU Sigmoid Softplus Softshrink Softsign Tanh Tanhshrink
    Dropout Flatten"""
ON_PAIRS = """BCELoss BCEWithLogitsLoss CosineSimilarity HuberLoss L1Loss MSELoss PairwiseDistance
    MultiLabelSoftMarginLoss PoissonNLLLoss SmoothL1Loss SoftMarginLoss"""
IN_EACH_DIMENSION = {
    **dict.fromkeys(["AdaptiveAvgPool", "AdaptiveMaxPool", "AvgPool", "MaxPool"], (2,)),
    **dict.fromkeys(["CircularPad", "ReflectionPad", "ReplicationPad", "ZeroPad"], (1,)),
    **dict.fromkeys(["BatchNorm", "InstanceNorm"], (2,)),
    **dict.fromkeys(["Conv", "ConvTranspose"], (2, 1, 2)),
    **dict.fromkeys(["LazyConv", "LazyConvTranspose"], (1, 2)),
    **dict.fromkeys(["Dropout", "LazyBatchNorm"], ()),
    "ConstantPad": (1, 0.5),
}
LAYERS = {
    **{name: ((), [ROWS]) for name in ACTIVATIONS.split()},
    **{name: ((), [ROWS, ROWS]) for name in ON_PAIRS.split()},
    **{
        f"{name}{n}d": (arguments, [shape])
        for name, arguments in IN_EACH_DIMENSION.items()
        for n, shape in SPATIAL.items()
    },
    **dict.fromkeys(["Softmax", "Softmin", "LogSoftmax"], ((1,), [ROWS])),
    **dict.fromkeys(["LayerNorm", "RMSNorm", "LazyLinear"], ((4,), [ROWS])),
    **dict.fromkeys(["RNN", "GRU", "LSTM"], ((4, 2, 2), [SEQUENCE])),
    **dict.fromkeys(["RNNCell", "GRUCell", "LSTMCell", "Linear"], ((4, 2), [ROWS])),
    **dict.fromkeys(["CrossEntropyLoss", "NLLLoss"], ((), [ROWS, LABELS])),
    **dict.fromkeys(["TripletMarginLoss", "TripletMarginWithDistanceLoss"], ((), [ROWS] * 3)),
    **dict.fromkeys(["PixelShuffle", "PixelUnshuffle", "Unfold"], ((2,), [(1, 4, 2, 2)])),
    "Bilinear": ((4, 4, 2), [ROWS, ROWS]),
    "CosineEmbeddingLoss": ((), [ROWS, ROWS, SIGNS]),
    "Embedding": ((4, 2, 0), [LABELS]),
    "Fold": (((3, 3), 2), [(1, 4, 4)]),
    "GaussianNLLLoss": ((), [ROWS] * 3),
    "GroupNorm": ((2, 4), [ROWS]),
    "HingeEmbeddingLoss": ((), [(3,), SIGNS]),
    "KLDivLoss": ((None, None, "batchmean"), [ROWS, ROWS]),
    "MarginRankingLoss": ((0.5,), [(3,), (3,), SIGNS]),
    "MultiheadAttention": ((4, 2), [SEQUENCE] * 3),
    "Softmax2d": ((), [SPATIAL[2]]),
    "Threshold": ((0.5, -1.0), [ROWS]),
    "Transformer": ((4, 2, 1, 1, 4), [SEQUENCE] * 2),
    "TransformerDecoderLayer": ((4, 2, 4), [SEQUENCE] * 2),
    "TransformerEncoderLayer": ((4, 2, 4), [SEQUENCE]),
    "Unflatten": ((1, (2, 2)), [ROWS]),
    "Upsample": ((None, 2.0, "bilinear"), [SPATIAL[2]]),
}
HELD = {
    "F.gelu": (F.gelu, 1),
    "F.relu": (F.relu, 1),
    "F.silu": (F.silu, 1),
    "F.logsigmoid": (F.logsigmoid, 1),
    "F.linear": (F.linear, 2),
    "F.mse_loss": (F.mse_loss, 2),
    "torch.relu": (torch.relu, 1),
    "torch.tanh": (torch.tanh, 1),
    "torch.sigmoid": (torch.sigmoid, 1),
    "torch.mul": (torch.mul, 2),
    "Tensor.add": (torch.Tensor.add, 2),
    "Tensor.relu_": (torch.Tensor.relu_, 1),
    "Tensor.contiguous": (torch.Tensor.contiguous, 1),
    "linalg.norm": (torch.linalg.norm, 1),
    "special.expit": (torch.special.expit, 1),
    "a partial": (functools.partial(F.softmax, dim=1), 1),
    "a Function": (user_code.Cube.apply, 1),
}


def _inputs(specifications):
    torch.manual_seed(1)
    return [
        torch.tensor(given) if isinstance(given, list) else torch.rand(given).requires_grad_()
        for given in specifications
    ]


def _first(output):
    return output[0] if isinstance(output, tuple) else output


def run(model, inputs):
    """Train for a pass, and then do what else people do with a model that they have loaded."""
    given = _inputs(inputs)
    output = model(*given)
    (_first(output) * torch.rand(_first(output).shape)).sum().backward()
    seen = {
        "output": output,
        "gradients": [x.grad for x in (*given, *model.parameters())],
        "state": dict(model.state_dict()),
        "layers": [(name, type(layer).__name__) for name, layer in model.named_modules()],
        "is printed": bool(repr(model)),
        "training": model.training,
    }
    twin = copy.deepcopy(model).eval()
    twin.load_state_dict(model.state_dict())
    twin.register_forward_hook(lambda layer, args, out: _first(out) + 1)
    return seen | {"evaluated": twin(*_inputs(inputs))}


def _used(model, inputs):
    """A model after one pass, so that it has running statistics, and a lazy one has weights."""
    model(*_inputs(inputs))
    return model


def _hooked():
    model = nn.Linear(4, 2)
    model.register_forward_pre_hook(user_code.shift_input)
    model.register_forward_pre_hook(user_code.shift_input_with_keywords, with_kwargs=True)
    model.register_forward_hook(user_code.double_output, always_call=True)
    model.register_full_backward_pre_hook(user_code.triple_gradient)
    model.register_full_backward_hook(user_code.triple_gradient)
    model.register_state_dict_post_hook(user_code.add_to_state)
    return model


def _with_handle():
    model = nn.Linear(4, 2)
    model.handle = model.register_forward_hook(user_code.double_output)
    return model


def _run_without_hook(model):
    model.handle.remove()
    return run(model, [ROWS])


def _encoder_layer(activation):
    return nn.TransformerEncoderLayer(4, 2, 4, activation=activation, batch_first=True)


MODELS = {
    "Sequential": (lambda: nn.Sequential(nn.Linear(4, 2), nn.BatchNorm1d(2)).eval(), [ROWS]),
    "DataParallel": (lambda: nn.DataParallel(nn.Linear(4, 2)), [ROWS]),
    "TransformerEncoder": (lambda: nn.TransformerEncoder(_encoder_layer(F.gelu), 2), [SEQUENCE]),
    "TransformerDecoder": (
        lambda: nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 4, activation="gelu"), 1),
        [SEQUENCE] * 2,
    ),
    "encoder with torch.tanh": (lambda: _encoder_layer(torch.tanh), [SEQUENCE]),
    "attention with other sizes": (
        lambda: nn.MultiheadAttention(4, 2, add_bias_kv=True, kdim=3, vdim=3),
        [SEQUENCE, (3, 2, 3), (3, 2, 3)],
    ),
    "LSTM with projections": (lambda: nn.LSTM(4, 3, bidirectional=True, proj_size=2), [SEQUENCE]),
    "padded Conv2d": (
        lambda: nn.Conv2d(2, 2, 3, padding="same", padding_mode="reflect", groups=2),
        [SPATIAL[2]],
    ),
    "weighted loss": (lambda: nn.CrossEntropyLoss(torch.rand(4)), [ROWS, LABELS]),
    "containers": (user_code.Members, [ROWS]),
    "hooks": (_hooked, [ROWS]),
    "compiled": (lambda: torch.compile(nn.Linear(4, 2)), [ROWS]),
}


def _case(build, inputs, has_run=True):
    return (lambda: _used(build(), inputs)) if has_run else build, lambda model: run(model, inputs)


def cases():
    for name, (arguments, inputs) in LAYERS.items():
        build = functools.partial(getattr(nn, name), *arguments)
        yield name, _case(build, inputs)
        if name.startswith("Lazy"):
            yield f"{name} before its first pass", _case(build, inputs, has_run=False)
    for name, (build, inputs) in MODELS.items():
        yield name, _case(build, inputs)
    for name, held in HELD.items():
        yield f"holding {name}", _case(functools.partial(user_code.Holder, *held), [ROWS])
    yield "a hook's handle", (_with_handle, _run_without_hook)
