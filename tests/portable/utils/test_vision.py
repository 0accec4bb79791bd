"""Images on the default device give what they give on the cpu."""

import io

import numpy as np
from PIL import Image

import reftorch
from oracle import sample
from reftorch.vision import transforms, utils


def test_transforms_and_a_saved_grid():
    transform = transforms.Compose(
        [
            transforms.RandomCrop(5, padding=1, padding_mode="reflect"),
            transforms.RandomRotation(30),
            transforms.Resize(4),
            transforms.Normalize([0.1, 0.2, 0.3], [2]),
        ]
    )

    def run(images):
        reftorch.manual_seed(0)
        result, file = transform(images), io.BytesIO()
        assert result.device == images.device
        utils.save_image(result, file, "png", nrow=2)
        return np.array(result.tolist()), np.array(Image.open(file), int)

    images = sample(reftorch, 3, 3, 6, 6, low=0, high=1)
    (values, pixels), (cpu_values, cpu_pixels) = run(images), run(images.cpu())
    np.testing.assert_allclose(values, cpu_values, rtol=2e-5, atol=2e-6)
    np.testing.assert_array_equal(pixels, cpu_pixels)
    assert pixels.shape == (14, 14, 3) and pixels.any()
