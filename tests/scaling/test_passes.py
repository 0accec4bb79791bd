"""How many passes over its operand a layer makes, counted in launches and in elements read."""

import pytest

import reftorch as torch
from reftorch.compute import selection
from reftorch.nn import functional as F


def launches_of_step(tally, function, *shapes):
    inputs = [torch.empty(shape, requires_grad=True) for shape in shapes]
    grad = torch.empty_like(function(*inputs))
    before = len(tally.launches)
    torch.autograd.grad(function(*inputs), inputs, grad)
    return len(tally.launches) - before


def test_layer_norm(tally):
    def normalize(x, weight, bias):
        return F.layer_norm(x, (512,), weight, bias)

    # The result, x's gradient, and the two others, whose spans are then added up.
    assert launches_of_step(tally, normalize, (2048, 512), (512,), (512,)) == 4


def test_pooling_unfolds_no_windows_that_tile_the_image(tally):
    launches_of_step(tally, lambda x: F.max_pool2d(x, 2), (8, 32, 16, 16))
    assert not any("fold_taps" in source for source in tally.sources)
    launches_of_step(tally, lambda x: F.max_pool2d(x, 3, 2), (8, 32, 16, 16))
    assert any("fold_taps" in source for source in tally.sources)


def test_depthwise_convolution_unfolds_nothing(tally):
    def convolve(x, weight):
        return F.conv2d(x, weight, padding=1, groups=32)

    assert launches_of_step(tally, convolve, (8, 32, 16, 16), (32, 1, 3, 3)) > 0
    assert not any("fold_taps" in source for source in tally.sources)


@pytest.mark.parametrize("classes", [1000, 10_000])
def test_nll_loss_reads_only_the_labelled_scores(monkeypatch, classes):
    cpu, sizes = selection.host(), []
    scores, labels = torch.ones(64, classes, device="cpu"), torch.arange(64, device="cpu")
    run = cpu.run

    def counting(formula, operands, *rest, **options):
        sizes.extend(getattr(x, "size", 1) for x in operands)
        return run(formula, operands, *rest, **options)

    monkeypatch.setattr(cpu, "run", counting)
    assert F.nll_loss(scores, labels).item() == -1
    assert max(sizes) == 64
