"""From one seed, a layer has PyTorch's weights, prints like it and computes the same."""

import pytest

from oracle import agree, gradients, sample

ROWS, SEQUENCES, IMAGES, VOLUMES = (3, 4), (2, 4, 7), (2, 4, 5, 6), (1, 4, 3, 4, 3)

LAYERS = [
    (lambda nn: nn.Linear(4, 5), ROWS),
    (lambda nn: nn.Linear(4, 5, bias=False), ROWS),
    (lambda nn: nn.Identity(3, unused=True), ROWS),
    (lambda nn: nn.Conv1d(4, 2, 4, padding="same", padding_mode="replicate"), SEQUENCES),
    (lambda nn: nn.Conv2d(4, 2, 3, stride=2), IMAGES),
    (lambda nn: nn.Conv2d(4, 2, 2, 1, (1, 2), 2, 2, False, "reflect"), IMAGES),
    (lambda nn: nn.Conv2d(4, 2, 3, padding=(0, 2), padding_mode="circular"), IMAGES),
    (lambda nn: nn.Conv3d(4, 2, 2), VOLUMES),
    (lambda nn: nn.BatchNorm1d(4, bias=False), SEQUENCES),
    (lambda nn: nn.BatchNorm2d(4), IMAGES),
    (lambda nn: nn.BatchNorm3d(4, 1e-3, affine=False), VOLUMES),
    (lambda nn: nn.LayerNorm(4, bias=False), ROWS),
    (lambda nn: nn.LayerNorm([3, 4], elementwise_affine=False), ROWS),
    (lambda nn: nn.GroupNorm(2, 4), SEQUENCES),
    (lambda nn: nn.RMSNorm(4, 0.1), ROWS),
    (lambda nn: nn.MaxPool1d(3, 1, 1), SEQUENCES),
    (lambda nn: nn.MaxPool2d(2, ceil_mode=True), IMAGES),
    (lambda nn: nn.MaxPool3d((1, 2, 2)), VOLUMES),
    (lambda nn: nn.AvgPool1d(3, padding=1, count_include_pad=False), SEQUENCES),
    (lambda nn: nn.AvgPool2d(2, divisor_override=1), IMAGES),
    (lambda nn: nn.AvgPool3d(2, ceil_mode=True), VOLUMES),
    (lambda nn: nn.AdaptiveAvgPool1d(3), SEQUENCES),
    (lambda nn: nn.AdaptiveAvgPool2d((2, None)), IMAGES),
    (lambda nn: nn.AdaptiveAvgPool3d(1), VOLUMES),
    (lambda nn: nn.AdaptiveMaxPool1d(3), SEQUENCES),
    (lambda nn: nn.AdaptiveMaxPool2d(1), IMAGES),
    (lambda nn: nn.AdaptiveMaxPool3d(2), VOLUMES),
    (lambda nn: nn.Flatten(), IMAGES),
    (lambda nn: nn.Unflatten(1, (2, -1)), ROWS),
    (lambda nn: nn.Dropout(0.3), ROWS),
    (lambda nn: nn.Dropout1d(inplace=True), SEQUENCES),
    (lambda nn: nn.Dropout2d(), IMAGES),
    (lambda nn: nn.Dropout3d(), VOLUMES),
    (lambda nn: nn.ReLU(), ROWS),
    (lambda nn: nn.ReLU6(True), ROWS),
    (lambda nn: nn.LeakyReLU(0.2, True), ROWS),
    (lambda nn: nn.PReLU(4, 0.1), ROWS),
    (lambda nn: nn.ELU(0.5), ROWS),
    (lambda nn: nn.SELU(), ROWS),
    (lambda nn: nn.GELU("tanh"), ROWS),
    (lambda nn: nn.SiLU(True), ROWS),
    (lambda nn: nn.Mish(), ROWS),
    (lambda nn: nn.Softplus(2, 1), ROWS),
    (lambda nn: nn.Hardtanh(-0.5), ROWS),
    (lambda nn: nn.Hardsigmoid(True), ROWS),
    (lambda nn: nn.Hardswish(True), ROWS),
    (lambda nn: nn.LogSigmoid(), ROWS),
    (lambda nn: nn.GLU(), ROWS),
    (lambda nn: nn.Sigmoid(), ROWS),
    (lambda nn: nn.Tanh(), ROWS),
    (lambda nn: nn.Softmax(0), ROWS),
    (lambda nn: nn.LogSoftmax(-1), ROWS),
]


@pytest.mark.parametrize(("make", "shape"), LAYERS)
def test_layer(make, shape):
    def program(torch):
        torch.manual_seed(0)
        layer, x = make(torch.nn), sample(torch, *shape, grad=True)
        out = layer(x.clone())
        # Scaled down, since the tolerance is for values near 1 and these are long sums.
        grads = gradients(torch, out / 16, x, *layer.parameters())
        home = type(layer).__module__.partition(".")[2]
        return repr(layer), home, layer.state_dict(), out, grads, layer.eval()(x.clone())

    agree(program)


def test_embedding():
    def program(torch):
        torch.manual_seed(0)
        fresh = torch.nn.Embedding(7, 3, padding_idx=-1)
        given = torch.nn.Embedding.from_pretrained(sample(torch, 7, 3), max_norm=1.0)
        words = torch.tensor([6, 2, 2], dtype=torch.int32)
        return [(repr(layer), layer(words), layer.weight) for layer in (fresh, given)]

    agree(program)


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize(
    ("options", "shapes", "masks"),
    [
        ({}, [(3, 2, 4)], {}),
        ({"batch_first": True, "dropout": 0.3}, [(2, 3, 4)], {"attn_mask": (3, 3)}),
        ({"bias": False}, [(3, 4), (5, 4), (5, 4)], {"key_padding_mask": (5,)}),
        (
            {"kdim": 3, "vdim": 2, "add_bias_kv": True, "add_zero_attn": True},
            [(3, 2, 4), (5, 2, 3), (5, 2, 2)],
            {"attn_mask": (4, 3, 5), "key_padding_mask": (2, 5)},
        ),
    ],
)
def test_multihead_attention(options, shapes, masks, need_weights):
    def program(torch):
        torch.manual_seed(0)
        layer = torch.nn.MultiheadAttention(4, 2, **options)
        inputs = [sample(torch, *shape, grad=True, seed=i) for i, shape in enumerate(shapes)]
        hidden = {name: sample(torch, *shape) > 1 for name, shape in masks.items()}
        out, weights = layer(*(inputs * 3)[:3], need_weights=need_weights, **hidden)
        grads = gradients(torch, out, *inputs, *layer.parameters())
        return repr(layer), layer.state_dict(), out, out.stride(), weights, grads

    agree(program)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uniform_", {"a": -1, "b": 3}),
        ("normal_", {"mean": 1, "std": 0.5}),
        ("trunc_normal_", {}),
        ("trunc_normal_", {"std": 0.02}),
        ("trunc_normal_", {"a": 0, "b": 0.85}),  # which holds just over 0.3 of the mass
        ("trunc_normal_", {"a": 0, "b": 0.84}),  # and just under
        ("trunc_normal_", {"mean": 1, "std": 2, "a": 4, "b": 7}),
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": 0.2}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "relu"}),
        ("constant_", {"val": 0.3}),
        ("ones_", {}),
        ("zeros_", {}),
    ],
)
def test_initialisation(name, options):
    def program(torch):
        torch.manual_seed(3)
        weight = torch.nn.Parameter(sample(torch, 4, 3, 2))
        filled = getattr(torch.nn.init, name)(weight, **options)
        return filled is weight, weight.is_leaf, weight, torch.rand(2)

    agree(program)


def test_gains_and_the_identity():
    def program(torch):
        init, names = torch.nn.init, ["conv2d", "sigmoid", "tanh", "relu", "leaky_relu", "selu"]
        return [init.calculate_gain(name) for name in names], init.eye_(torch.ones(2, 3))

    agree(program)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("clip_grad_norm_", (1.0,)),
        ("clip_grad_norm_", (100.0,)),
        ("clip_grad_norm_", (1.0, "inf")),
        ("clip_grad_value_", (0.5,)),
    ],
)
def test_clipping(name, arguments):
    def program(torch):
        used, unused = torch.nn.Linear(3, 2), torch.nn.Linear(1, 1)
        used(sample(torch, 4, 3)).sum().backward()
        clip = getattr(torch.nn.utils, name)
        result = clip(torch.nn.ModuleList([used, unused]).parameters(), *arguments)
        return result, used.weight.grad, used.bias.grad, unused.weight.grad

    agree(program)
