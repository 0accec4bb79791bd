"""The sliding window of a convolution or a pooling."""

import math
from typing import NamedTuple

from reftorch.base.shapes import Shape


class Window(NamedTuple):
    """How a window slides over images. Each field has one entry for each spatial dimension.

    At output position `o`, tap `k` of the window reads the image at
    `o * stride + k * dilation - padding`. A position outside the image is padding.
    """

    image: Shape
    output: Shape
    kernel: Shape
    stride: Shape
    padding: Shape
    dilation: Shape

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)
