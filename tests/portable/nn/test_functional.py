"""Each function's values, strides and derivatives, against PyTorch's."""

import math

import pytest

from oracle import agree, gradients, sample

KINKS = [-100.0, -7.0, -3.0, -1.0, -0.3, 0.0, 0.4, 1.0, 3.0, 6.0, 25.0, 100.0]
WITH_INPLACE = [
    ("relu", {}),
    ("relu6", {}),
    ("leaky_relu", {"negative_slope": 0.2}),
    ("elu", {"alpha": 0.7}),
    ("selu", {}),
    ("silu", {}),
    ("mish", {}),
    ("hardtanh", {"min_val": -3.0}),
    ("hardsigmoid", {}),
    ("hardswish", {}),
]
ACTIVATIONS = [
    *WITH_INPLACE,
    ("gelu", {}),
    ("gelu", {"approximate": "tanh"}),
    ("softplus", {}),
    ("softplus", {"beta": 2, "threshold": 3}),
    ("logsigmoid", {}),
    ("sigmoid", {}),
    ("tanh", {}),
    ("glu", {}),
    ("softmax", {"dim": 0}),
    ("log_softmax", {"dim": -1}),
]


@pytest.mark.parametrize(("name", "options"), ACTIVATIONS)
def test_activation_at_its_kinks_and_far_out(name, options):
    def program(torch):
        x = torch.tensor(KINKS, requires_grad=True)
        out = getattr(torch.nn.functional, name)(x, **options)
        return out, gradients(torch, out, x)

    agree(program)


@pytest.mark.parametrize(("name", "options"), WITH_INPLACE)
def test_activation_in_place(name, options):
    def program(torch):
        x = torch.tensor(KINKS, requires_grad=True)
        y = x.clone()
        out = getattr(torch.nn.functional, name)(y, **options, inplace=True)
        return out is y, y, gradients(torch, y, x)

    agree(program)


@pytest.mark.parametrize("name", ["gelu", "silu", "mish", "elu", "softplus", "logsigmoid"])
def test_second_derivative_of_activation(name):
    def program(torch):
        x = torch.tensor([-100.0, -2.0, -0.3, 0.4, 1.5, 50.0], requires_grad=True)
        (first,) = gradients(torch, getattr(torch.nn.functional, name)(x), x, create_graph=True)
        return gradients(torch, first, x)

    agree(program)


IMAGE = (2, 3, 7, 6)
CASES = [
    ("linear", [(4, 3), (5, 3), (5,)], {}),
    ("linear", [(2, 3, 4), (5, 4)], {}),
    ("linear", [(3,), (5, 3), (5,)], {}),
    ("linear", [(4, 3), (3,)], {}),
    ("linear", [(0, 3), (5, 3), (5,)], {}),
    ("prelu", [IMAGE, (3,)], {}),
    ("prelu", [(5,), (1,)], {}),
    ("normalize", [(3, 4)], {}),
    ("normalize", [(3, 4)], {"p": 1, "dim": 0}),
    ("max_pool1d", [(3, 9)], {"kernel_size": 2, "dilation": 2, "return_indices": True}),
    ("max_pool2d", [IMAGE], {"kernel_size": 2}),
    ("max_pool2d", [IMAGE], {"kernel_size": 3, "stride": 2, "padding": 1, "return_indices": True}),
    ("max_pool2d", [IMAGE[1:]], {"kernel_size": (2, 4), "ceil_mode": True}),
    ("max_pool3d", [(1, 2, 4, 5, 4)], {"kernel_size": 2, "stride": 1, "return_indices": True}),
    ("avg_pool1d", [(3, 9)], {"kernel_size": 4, "padding": 1, "ceil_mode": True}),
    ("avg_pool2d", [IMAGE], {"kernel_size": 2}),
    ("avg_pool2d", [IMAGE], {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
    ("avg_pool2d", [IMAGE], {"kernel_size": 3, "padding": 1, "count_include_pad": False}),
    ("avg_pool2d", [IMAGE], {"kernel_size": 2, "ceil_mode": True, "divisor_override": 3}),
    ("avg_pool3d", [(2, 4, 5, 4)], {"kernel_size": 2, "padding": 1, "count_include_pad": False}),
    ("adaptive_avg_pool1d", [(3, 5)], {"output_size": 8}),
    ("adaptive_avg_pool2d", [IMAGE], {"output_size": 1}),
    ("adaptive_avg_pool2d", [IMAGE], {"output_size": (5, 3)}),
    ("adaptive_avg_pool3d", [(1, 2, 4, 5, 4)], {"output_size": (3, 3, None)}),
    ("adaptive_max_pool1d", [(3, 8)], {"output_size": 2, "return_indices": True}),
    ("adaptive_max_pool2d", [IMAGE], {"output_size": (5, 4), "return_indices": True}),
    ("adaptive_max_pool3d", [(2, 4, 5, 4)], {"output_size": (1, 3, 5)}),
    ("pad", [(3, 4)], {"pad": (1, 2, 0, 1), "value": 1.5}),
    ("pad", [(3, 4)], {"pad": (-1, 2, 1, -2)}),
    ("pad", [(3, 4)], {"pad": (0, 0)}),
    ("pad", [IMAGE], {"pad": (5, 1, 2, 0), "mode": "reflect"}),
    ("pad", [(3, 4)], {"pad": (-2, 3), "mode": "reflect"}),
    ("pad", [(2, 2, 3, 2)], {"pad": (3, 1, 0, 2, 1, -1), "mode": "replicate"}),
    ("pad", [IMAGE], {"pad": (2, 0, 1, 7), "mode": "circular"}),
    ("pad", [(3, 4)], {"pad": (-1, 2), "mode": "circular"}),
    ("scaled_dot_product_attention", [(2, 2, 4, 3)] * 3, {"is_causal": True}),
    ("scaled_dot_product_attention", [(3, 2), (5, 2), (5, 4)], {"is_causal": True, "scale": 2.0}),
    ("scaled_dot_product_attention", [(2, 4, 3), (1, 5, 3), (1, 5, 2), (4, 5)], {}),
    ("scaled_dot_product_attention", [(1, 4, 3, 2), *[(1, 2, 3, 2)] * 2], {"enable_gqa": True}),
]


@pytest.mark.parametrize(("name", "shapes", "options"), CASES)
def test_values_strides_and_gradients(name, shapes, options):
    def program(torch):
        inputs = [sample(torch, *shape, grad=True, seed=i) for i, shape in enumerate(shapes)]
        out = getattr(torch.nn.functional, name)(*inputs, **options)
        values = out[0] if isinstance(out, tuple) else out
        return out, values.stride(), gradients(torch, values, *inputs)

    agree(program)


def test_second_derivatives_of_linear():
    def program(torch):
        inputs = [sample(torch, *shape, grad=True) for shape in ((2, 3, 4), (5, 4), (5,))]
        first = gradients(
            torch, torch.nn.functional.linear(*inputs).sin(), *inputs, create_graph=True
        )
        second = gradients(torch, sum(g.sin().sum() for g in first), *inputs)
        return [g.is_contiguous() for g in first], [g / 100 for g in second]

    agree(program)


@pytest.mark.parametrize(
    "layer",
    [
        lambda nn: nn.MaxPool2d(2),
        lambda nn: nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        lambda nn: nn.AdaptiveAvgPool2d(4),
        lambda nn: nn.AdaptiveMaxPool2d(4),
        lambda nn: nn.BatchNorm2d(4),
        lambda nn: nn.GroupNorm(2, 4),
        lambda nn: nn.LayerNorm(6),
        lambda nn: nn.Dropout(),
        lambda nn: lambda x: nn.functional.pad(x, (1, 1)),
    ],
)
def test_channels_last_input(layer):
    def program(torch):
        torch.manual_seed(0)
        return layer(torch.nn)(sample(torch, 2, 4, 7, 6).to(memory_format=torch.channels_last))

    agree(program, strides=True)


@pytest.mark.parametrize("taps", [31, 32, 300])
def test_max_pool_finds_the_last_tap_of_any_window(taps):
    def program(torch):
        x = torch.arange(3.0 * taps).view(1, 3, taps)
        x[0, 1, -1], x[0, 2] = torch.nan, 0
        return torch.nn.functional.max_pool1d(x, taps, return_indices=True)

    agree(program)


def test_max_pool_pads_below_everything_and_favours_the_first_of_a_tie():
    def program(torch):
        x = torch.full((1, 1, 4, 5), -9.0, requires_grad=True)
        out = torch.nn.functional.max_pool2d(x, 3, 2, 1)
        return out, gradients(torch, out, x)

    agree(program)


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("dropout", (5, 7), {"p": 0.3}),
        ("dropout", (5, 7), {"p": 0.3, "inplace": True}),
        ("dropout", (5, 7), {"p": 0.0}),
        ("dropout", (5, 7), {"p": 1.0}),
        ("dropout", (5, 7), {"training": False}),
        ("dropout1d", (6, 3), {}),
        ("dropout1d", (2, 6, 3), {}),
        ("dropout2d", (2, 6, 3, 2), {"inplace": True}),
        ("dropout3d", (6, 2, 3, 2), {}),
    ],
)
def test_dropout_draws_what_pytorch_draws(name, shape, options):
    def program(torch):
        torch.manual_seed(1)
        x = sample(torch, *shape, grad=True)
        out = getattr(torch.nn.functional, name)(x.clone(), **options)
        return out, gradients(torch, out, x), torch.rand(2)

    agree(program)


@pytest.mark.parametrize(
    "options", [{}, {"padding_idx": -2}, {"scale_grad_by_freq": True}, {"max_norm": 1.9}]
)
def test_embedding(options):
    def program(torch):
        table, words = sample(torch, 5, 3, grad=True), torch.tensor([[3, 0, 3], [4, 0, 0]])
        out = torch.nn.functional.embedding(words, table, **options)
        return out, table, gradients(torch, out, table)

    agree(program)


def test_one_hot():
    def program(torch):
        classes, one_hot = torch.tensor([[2, 0], [1, 2]]), torch.nn.functional.one_hot
        return (
            one_hot(classes),
            one_hot(classes, 5),
            one_hot(classes[0, 0]),
            one_hot(classes[:0], 2),
        )

    agree(program)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("additive", [False, True])
def test_a_query_that_sees_no_key_gives_zeros(additive, is_causal):
    def program(torch):
        inputs = [sample(torch, 1, 2, 3, 4, grad=True, seed=seed) for seed in range(3)]
        mask = torch.tensor([[False, False, False], [True, False, True], [False, True, True]])
        if additive:
            mask = torch.zeros(3, 3).masked_fill(~mask, -math.inf)
        out = torch.nn.functional.scaled_dot_product_attention(*inputs, mask, is_causal=is_causal)
        assert not out[:, :, 0].any()
        return out, gradients(torch, out, *inputs)

    agree(program)


@pytest.mark.parametrize("dropout_p", [0.0, 0.4])
def test_attention_over_heads_that_are_views(dropout_p):
    def program(torch):
        torch.manual_seed(2)
        x = sample(torch, 2, 5, 18, grad=True)
        heads = [part.view(2, 5, 2, 3).transpose(1, 2) for part in x.chunk(3, -1)]
        out = torch.nn.functional.scaled_dot_product_attention(*heads, dropout_p=dropout_p)
        return out, out.stride(), gradients(torch, out, x)

    agree(program)
