"""Networks that resize images, and the losses that compare embeddings, from end to end."""

import pytest

import reftorch
from oracle import agree, gradients, sample


def test_a_decoder():
    def program(torch):
        nn = torch.nn
        torch.manual_seed(0)
        model = nn.Sequential(
            nn.ReflectionPad2d(1),
            nn.ConvTranspose2d(2, 8, 3, stride=2, padding=1, output_padding=1, groups=2),
            nn.PixelShuffle(2),
            nn.CELU(),
            nn.InstanceNorm2d(2, affine=True, track_running_stats=True),
            nn.Upsample(size=(5, 7), mode="bilinear"),
            nn.Unfold(2),
            nn.Fold((5, 7), 2),
        )
        x = sample(torch, 2, 2, 3, 2, grad=True)
        out = model(x) / 16  # the tolerance is for values near 1, and these are long sums
        return out, gradients(torch, out / 16, x, *model.parameters()), model.state_dict()

    agree(program)


def test_embedding_losses():
    def program(torch):
        F = torch.nn.functional
        a, b, c = (sample(torch, 5, 3, grad=True, seed=seed) for seed in range(3))
        loss = F.triplet_margin_loss(a, b, c) + F.cosine_similarity(a, b).mean()
        return loss, gradients(torch, loss, a, b, c)

    agree(program)


def test_an_8_bit_picture_is_resized_exactly():
    def program(torch):
        picture = sample(torch, 1, 3, 9, 8, low=0, high=255).byte()
        return torch.nn.functional.interpolate(picture, (4, 11), mode="bicubic", antialias=True)

    agree(program)


def test_pixels_are_mapped_by_the_scale_factor_and_not_by_the_rounded_size():
    resize, ramp = reftorch.nn.functional.interpolate, reftorch.arange(5.0).view(1, 1, 1, 5)
    # The ramp's value is its position, so the result shows where each of the 8 pixels looked.
    for given, step in (({"scale_factor": 1.7}, 1 / 1.7), ({"size": (1, 8)}, 5 / 8)):
        places = [min(max((i + 0.5) * step - 0.5, 0), 4) for i in range(8)]
        assert resize(ramp, **given, mode="bilinear").flatten().tolist() == pytest.approx(places)
        assert resize(ramp, **given).flatten().tolist() == [int(i * step) for i in range(8)]
