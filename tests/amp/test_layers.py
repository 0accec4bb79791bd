"""Layers under autocast give PyTorch's dtypes, in their results and their gradients."""

import pytest
import torch as pytorch

from oracle import agree, sample

# The layer, and the shapes of its inputs.
LAYERS = {
    "Linear(4, 3)": [(2, 4)],
    "LazyLinear(3)": [(2, 4)],
    "Conv1d(2, 3, 2, padding=1, padding_mode='reflect')": [(2, 2, 4)],
    "Conv2d(2, 3, 2)": [(2, 2, 4, 4)],
    "ConvTranspose2d(2, 3, 2)": [(2, 2, 4, 4)],
    "PReLU()": [(2, 4)],
    "BatchNorm1d(4)": [(3, 4)],
    "BatchNorm1d(4).eval()": [(3, 4)],
    "InstanceNorm1d(2, affine=True, track_running_stats=True)": [(3, 2, 4)],
    "GroupNorm(2, 4)": [(3, 4, 2)],
    "LayerNorm(4)": [(3, 4)],
    "RMSNorm(4)": [(3, 4)],
    "Dropout()": [(3, 4)],
    "Softmax(1)": [(3, 4)],
    "Upsample(scale_factor=2, mode='bilinear')": [(1, 2, 3, 3)],
    "AdaptiveAvgPool2d(2)": [(1, 2, 3, 3)],
    "AdaptiveAvgPool3d(1)": [(1, 2, 3, 3, 3)],
    "ReplicationPad2d(1)": [(1, 2, 3, 3)],
    "ReflectionPad3d(1)": [(1, 2, 3, 3, 3)],
    "MSELoss()": [(3, 4), (3, 4)],
    "CrossEntropyLoss()": [(3, 4), (3, 4)],
    "RNN(4, 3, 2)": [(3, 2, 4)],
    "GRU(4, 3, 2)": [(3, 2, 4)],
    "LSTM(4, 3, 2)": [(3, 2, 4)],
    "LSTM(4, 3, proj_size=2)": [(3, 2, 4)],
    "RNNCell(4, 3)": [(2, 4)],
    "GRUCell(4, 3)": [(2, 4)],
    "LSTMCell(4, 3)": [(2, 4)],
    "MultiheadAttention(4, 2)": [(3, 2, 4)] * 3,
    "MultiheadAttention(4, 2, add_bias_kv=True, add_zero_attn=True)": [(3, 2, 4)] * 3,
    "TransformerEncoderLayer(4, 2, 8)": [(3, 2, 4), (3, 3)],
    "TransformerEncoderLayer(4, 2, 8, batch_first=True).eval()": [(2, 3, 4)],
    "Transformer(4, 2, 1, 1, 8, batch_first=True)": [(2, 3, 4)] * 2,
}


@pytest.fixture(autouse=True)
def without_onednn():
    """With it, what PyTorch's LSTM does under autocast depends on the processor."""
    with pytorch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        yield


def flattened(result):
    return (
        [x for part in result for x in flattened(part)] if isinstance(result, tuple) else [result]
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("half", ["bfloat16", "float16"])
@pytest.mark.parametrize("is_half", [False, True])
@pytest.mark.parametrize("layer", LAYERS)
def test_dtypes(layer, is_half, half):
    def program(torch):
        module, dtype = eval(f"torch.nn.{layer}"), half if is_half else "float32"
        inputs = [sample(torch, *shape, dtype=dtype, grad=True) for shape in LAYERS[layer]]
        with torch.autocast("cpu", getattr(torch, half)):
            outputs = flattened(module(*inputs))
        sum(output.sum() for output in outputs).backward()
        grads = [x.grad for x in (*inputs, *module.parameters())]
        return [x.dtype for x in (*outputs, *grads, *module.buffers())]

    agree(program)
