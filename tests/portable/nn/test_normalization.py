import pytest

import reftorch
from oracle import agree, gradients, sample

# The input's shape, the shape and the number of its weights, and the call.
NORMS = {
    "batch": ((3, 2, 4, 2), (2,), 2, lambda F, x, *w: F.batch_norm(x, None, None, *w, True)),
    "batch of rows": ((5, 3), (3,), 0, lambda F, x: F.batch_norm(x, None, None, training=True)),
    "batch, fixed": (
        (3, 2, 4),
        (2,),
        2,
        lambda F, x, *w: F.batch_norm(x, x.new_tensor([1, -1]), x.new_tensor([2, 0.5]), *w),
    ),
    "layer": ((2, 3, 5), (5,), 2, lambda F, x, *w: F.layer_norm(x, (5,), *w)),
    "layer, two dims": ((2, 3, 5), (3, 5), 1, lambda F, x, w: F.layer_norm(x, (3, 5), w, eps=0.1)),
    "layer of a vector": ((5,), (5,), 2, lambda F, x, *w: F.layer_norm(x, (5,), *w)),
    "group": ((2, 6, 3), (6,), 2, lambda F, x, *w: F.group_norm(x, 2, *w)),
    "group of rows": ((2, 6), (6,), 0, lambda F, x: F.group_norm(x, 2)),
    "rms": ((2, 3, 5), (5,), 1, lambda F, x, w: F.rms_norm(x, (5,), w)),
}


def run(torch, name, dtype):
    shape, weight_shape, count, norm = NORMS[name]
    shapes = [shape, *[weight_shape] * count]
    inputs = [sample(torch, *s, dtype=dtype, grad=True, seed=i) for i, s in enumerate(shapes)]
    return norm(torch.nn.functional, *inputs), inputs


@pytest.mark.parametrize("name", NORMS)
def test_values_and_gradients(name):
    def program(torch):
        out, inputs = run(torch, name, "float32")
        return out, gradients(torch, out, *inputs)

    agree(program)


@pytest.mark.parametrize("name", NORMS)
def test_second_derivatives(name):
    def program(torch):
        out, inputs = run(torch, name, "float64")
        first = gradients(torch, out.sin(), *inputs, create_graph=True)
        return gradients(torch, sum(g.sin().sum() for g in first), *inputs)

    agree(program)


@pytest.mark.parametrize(
    "options",
    [{}, {"momentum": None}, {"momentum": 0.7, "affine": False}, {"track_running_stats": False}],
)
def test_running_statistics_in_training_and_evaluation(options):
    def program(torch):
        layer = torch.nn.BatchNorm1d(3, **options)
        seen = [layer(sample(torch, 4, 3, 2, seed=seed) + seed) for seed in range(3)]
        return seen, layer.eval()(sample(torch, 2, 3)), layer.state_dict()

    agree(program)


def test_later_training_does_not_change_an_earlier_gradient():
    """PyTorch's backward reads the running statistics late, so only we train in between."""

    def program(torch):
        layer, x = torch.nn.BatchNorm1d(3).eval(), sample(torch, 4, 3, grad=True)
        out = layer(x).relu_()
        if torch is reftorch:
            layer.train()(x * x)
        return gradients(torch, out, x, layer.weight)

    agree(program)


def test_an_empty_batch_leaves_the_statistics_alone():
    def program(torch):
        layer = torch.nn.BatchNorm1d(3)
        return layer(torch.ones(0, 3)), layer.state_dict(), torch.nn.LayerNorm(3)(torch.ones(0, 3))

    agree(program)


def test_a_large_mean_does_not_swallow_the_variance():
    agree(lambda torch: torch.nn.LayerNorm(4)(torch.tensor([[-1.0, 1.0, 1.0, -1.0]]) + 8192))


def test_half_precision_input_with_float32_weights():
    def program(torch):
        x = (sample(torch, 6, 4) * 300).half()  # whose squares overflow float16
        batch = torch.nn.BatchNorm1d(4)
        return batch(x), batch.running_var, torch.nn.LayerNorm(4)(x), torch.nn.RMSNorm(4).half()(x)

    agree(program)


def test_batch_norm_shares_no_sums_between_backward_passes():
    def program(torch):
        x, weight, bias = (sample(torch, *s, grad=True) for s in ((4, 3, 5), (3,), (3,)))
        out = torch.nn.functional.batch_norm(x, None, None, weight, bias, training=True)
        passes = enumerate([(x,), (weight, bias), (x, bias), (bias,), (x, weight, bias)])
        return [
            torch.autograd.grad(out, inputs, sample(torch, 4, 3, 5, seed=seed), retain_graph=True)
            for seed, inputs in passes
        ]

    agree(program)
