"""The sliding window of a convolution or a pooling."""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from reftorch.base.shapes import Shape, remembered


class Window(NamedTuple):
    """How a window slides over images. Each field has one entry for each spatial dimension.

    A tap is one element of the kernel. At output position `o`, tap `k` reads the image at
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

    @property
    @remembered
    def reach(self) -> Shape:
        """How many pixels, padding included, lie between the first tap and the last."""
        each = zip(self.output, self.kernel, self.stride, self.dilation)
        return tuple((n - 1) * stride + (k - 1) * dilation + 1 for n, k, stride, dilation in each)

    @property
    @remembered
    def interior(self) -> tuple[slice, ...]:
        """The slices that cut the image out of the padded image."""
        return tuple(slice(before, before + size) for before, size in zip(self.padding, self.image))

    @property
    @remembered
    def padded(self) -> Shape:
        """The size of the image with as much padding as the window needs."""
        return tuple(max(place.stop, far) for place, far in zip(self.interior, self.reach))

    def strides_over(self, pixel_strides: Sequence[int]) -> tuple[Shape, Shape]:
        """The strides in memory from one position to the next, and from one tap to the next."""
        sliding = tuple(map(operator.mul, pixel_strides, self.stride))
        within = tuple(map(operator.mul, pixel_strides, self.dilation))
        return sliding, within

    @property
    @remembered
    def sees_padding(self) -> bool:
        return any(self.padding) or any(far > size for far, size in zip(self.reach, self.image))

    @property
    @remembered
    def tiles_image(self) -> bool:
        """Whether the windows lie side by side, so that each pixel is under exactly one tap."""
        is_dense = self.stride == self.kernel and max(self.dilation) == 1
        return is_dense and self.reach == self.image and not self.sees_padding
