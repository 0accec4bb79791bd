import pytest

from oracle import agree, both_refuse, gradients, sample

CASES = [
    ((2, 3, 7, 6), (4, 3, 3, 3), {}),
    ((2, 4, 7, 6), (6, 2, 3, 2), {"stride": (2, 1), "padding": (1, 2), "groups": 2}),
    ((1, 3, 9, 9), (3, 1, 3, 3), {"dilation": 2, "padding": 1, "stride": 3, "groups": 3}),
    ((3, 5, 5), (2, 3, 1, 1), {"padding": "valid"}),
    ((1, 2, 5, 6), (2, 2, 3, 5), {"padding": "same"}),
    ((0, 2, 4, 4), (3, 2, 3, 3), {}),
    ((2, 18, 9), (20, 18, 4), {"stride": 2, "padding": 3}),
    ((1, 2, 4, 5, 4), (3, 2, 2, 3, 2), {"padding": (1, 0, 1)}),
]


@pytest.mark.parametrize(("image", "filters", "options"), CASES)
def test_values_and_two_derivatives(image, filters, options):
    def program(torch):
        shapes = (image, filters, filters[:1])
        inputs = [sample(torch, *shape, dtype="float64", grad=True) for shape in shapes]
        out = getattr(torch, f"conv{len(filters) - 2}d")(*inputs, **options)
        first = gradients(torch, out * out, *inputs, create_graph=True)
        return out, first, gradients(torch, sum((g * g).sum() for g in first), *inputs)

    agree(program)


@pytest.mark.parametrize(
    ("image", "filters", "options"),
    [
        ((7, 35, 6, 7), (37, 35, 3, 3), {"padding": 1}),
        ((5, 34, 15, 17), (6, 17, 3, 2), {"padding": (2, 3), "dilation": (1, 2), "groups": 2}),
        ((3, 64, 9, 9), (5, 64, 3, 3), {"stride": 2}),
        ((1, 16, 70, 50), (2, 16, 1, 1), {}),
        ((9, 16, 2, 2), (530, 16, 2, 2), {"padding": 1, "stride": 3}),
        ((4, 19, 23, 23), (19, 1, 3, 3), {"padding": 1, "groups": 19}),
    ],
)
def test_sizes_that_cross_tiles_and_tasks(image, filters, options):
    def program(torch):
        # Small whole numbers add up exactly in any order.
        x, weight = ((2 * sample(torch, *shape)).round() for shape in (image, filters))
        out = torch.conv2d(x.requires_grad_(), weight.requires_grad_(), **options)
        return out, torch.autograd.grad(out, (x, weight), sample(torch, *out.shape).round())

    agree(program)


def test_result_is_channels_last_only_if_an_operand_is():
    def program(torch):
        x, weight = sample(torch, 2, 3, 5, 5), sample(torch, 4, 3, 2, 2)
        last = x.contiguous(memory_format=torch.channels_last)
        return torch.conv2d(x, weight), torch.conv2d(last, weight)

    agree(program, strides=True)


@pytest.mark.parametrize(
    ("image", "options"),
    [((1, 2, 5, 5), {}), ((1, 3, 2, 2), {}), ((5, 5), {}), ((1, 3, 5, 5), {"stride": 0})],
)
def test_bad_geometry_is_refused(image, options):
    both_refuse(lambda torch: torch.conv2d(torch.ones(image), torch.ones(4, 3, 3, 3), **options))
