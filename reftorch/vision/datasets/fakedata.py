"""Images of noise, for trying a program without any files."""

from collections.abc import Sequence
from typing import Any

from reftorch.base import errors
from reftorch.core.generator import Generator
from reftorch.operators.sampling import randint, randn
from reftorch.vision.datasets.vision import VisionDataset
from reftorch.vision.transforms.composition import Transform
from reftorch.vision.transforms.functional import to_pil_image


class FakeData(VisionDataset):
    """Random images and labels. Sample i depends only on i + `random_offset`.

    It leaves the default generator alone.
    """

    def __init__(
        self,
        size: int = 1000,
        image_size: Sequence[int] = (3, 224, 224),
        num_classes: int = 10,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(transform=transform, target_transform=target_transform)
        self.size, self.image_size, self.num_classes = size, image_size, num_classes
        self.random_offset = random_offset

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        if index >= self.size:
            raise errors.index("FakeData", errors.out_of_bounds(index, 0, self.size))
        generator = Generator().manual_seed(int(index) + self.random_offset)
        noise = randn(*self.image_size, generator=generator, device="cpu")
        label = randint(self.num_classes, (), generator=generator, device="cpu")
        # As in torchvision, `target_transform` is given a tensor, and the target is a number.
        image, target = self._transformed(to_pil_image(noise), label)
        return image, target.item()

    def __len__(self) -> int:
        return self.size
