"""Convolution, pooling, resizing and padding, wherever a kernel has more than one way to go."""

import math

import pytest

from oracle import agree, gradients, sample


def images(torch, *shape, channels_last=False):
    x = sample(torch, *shape, low=-1, high=1)
    x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
    return x.requires_grad_()


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("weight", "options"),
    [
        ((6, 1, 3, 2), {"groups": 6, "padding": 1}),
        ((6, 1, 3, 3), {"groups": 6, "padding": 1, "stride": 2}),
        ((6, 1, 2, 3), {"groups": 6, "padding": 3, "dilation": (2, 1)}),
        ((12, 1, 3, 3), {"groups": 6}),
        ((4, 3, 2, 2), {"groups": 2, "padding": "same"}),
        ((4, 3, 3, 3), {"groups": 2, "stride": (1, 2)}),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_grouped_convolution(weight, options, channels_last):
    def program(torch):
        x = images(torch, 2, 6, 16, 16, channels_last=channels_last)
        w = sample(torch, *weight, low=-0.5, high=0.5, grad=True)
        out = torch.conv2d(x, w, **options)
        for_x, for_w = gradients(torch, out, x, w)
        return out, for_x, for_w / 64  # the tolerance is for values near 1

    agree(program)


@pytest.mark.parametrize("kernel", [2, (3, 16), (6, 32)])
@pytest.mark.parametrize("channels_last", [False, True])
def test_pooling_with_windows_that_tile_the_image(kernel, channels_last):
    def program(torch):
        F, x = torch.nn.functional, images(torch, 2, 5, 6, 32, channels_last=channels_last)
        largest, where = F.max_pool2d((2 * x).round(), kernel, return_indices=True)  # with ties
        outs = F.max_pool2d(x, kernel), F.avg_pool2d(x, kernel)
        return largest, where, outs, [gradients(torch, out, x) for out in outs]

    agree(program)


def test_pooling_over_single_pixels_gives_new_memory():
    def program(torch):
        F, x = torch.nn.functional, sample(torch, 1, 2, 3, 3)
        for out in (F.max_pool2d(x, 1), F.avg_pool2d(x, 1), F.pixel_shuffle(x, 1), F.unfold(x, 1)):
            out.zero_()
        return x

    agree(program)


RESAMPLINGS = {
    "nearest": lambda F, x: F.interpolate(x, (7, 150)),
    "bilinear": lambda F, x: F.interpolate(x, (40, 140), mode="bilinear"),
    "antialiased": lambda F, x: F.interpolate(x, (5, 35), mode="bicubic", antialias=True),
    "average": lambda F, x: F.adaptive_avg_pool2d(x, (3, 67)),
    "maximum": lambda F, x: F.adaptive_max_pool2d(x, (3, 67)),
    "reflect": lambda F, x: F.pad(x, (2, 20, 0, 3), "reflect"),
    "replicate": lambda F, x: F.pad(x, (-2, 5, 1, 1), "replicate"),
    "circular": lambda F, x: F.pad(x, (3, 1, 2, 2), "circular"),
    "constant": lambda F, x: F.pad(x, (3, -1, -2, 2), value=1.5),
}


@pytest.mark.parametrize("name", RESAMPLINGS)
@pytest.mark.parametrize("channels_last", [False, True])
def test_rows_longer_than_a_block_of_the_band(name, channels_last):
    def program(torch):
        x = images(torch, 2, 3, 10, 70, channels_last=channels_last)
        out = RESAMPLINGS[name](torch.nn.functional, x)
        return out, gradients(torch, out / 16, x)

    agree(program)


@pytest.mark.parametrize("name", ["antialiased", "average", "reflect"])
def test_an_infinite_pixel_reaches_only_its_neighbours(name):
    def program(torch):
        x = images(torch, 1, 1, 10, 70)
        spike = torch.zeros(10, 70)
        spike[4, 30] = math.inf
        out = RESAMPLINGS[name](torch.nn.functional, x + spike)
        (grad,) = torch.autograd.grad(out, x, out.detach())
        return out.isfinite(), grad.isfinite()

    agree(program)


def test_the_average_of_whole_numbers_is_exact():
    def program(torch):
        steps = torch.arange(11.0).view(1, 1, 11)
        return [
            x.is_integer() for x in torch.nn.functional.adaptive_avg_pool1d(steps, 5)[0, 0].tolist()
        ]

    agree(program)


def test_a_long_signal():
    def program(torch):
        F, x = torch.nn.functional, images(torch, 1, 1, 5000)
        out = F.interpolate(F.pad(x, (60, 60), "reflect"), 2560, mode="linear")
        return out, gradients(torch, out, x)

    agree(program)


def test_second_derivatives():
    def program(torch):
        F, x = torch.nn.functional, images(torch, 1, 4, 3, 4)
        y = F.interpolate(F.pad(F.pad(x, (1, 0, 0, 0), "reflect"), (0, 1)), (4, 4), mode="bilinear")
        out = F.max_pool2d(F.pixel_shuffle(y, 2), 2) ** 2
        (grad,) = gradients(torch, out, x, create_graph=True)
        return gradients(torch, grad, x)

    agree(program)
