"""What the datasets have in common: a folder, and the transforms of a sample."""

import os
from collections.abc import Callable
from typing import Any

from reftorch.base import errors
from reftorch.utils.data import Dataset
from reftorch.vision.transforms.composition import Transform

Root = str | os.PathLike[str]


class VisionDataset(Dataset[tuple[Any, Any]]):
    """Pairs of an image and a target. Each has its own transform, or `transforms` takes both."""

    def __init__(
        self,
        root: Root | None = None,
        transforms: Callable[[Any, Any], tuple[Any, Any]] | None = None,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
    ) -> None:
        self.root: Any = os.path.expanduser(root) if isinstance(root, str) else root
        self.transform, self.target_transform = transform, target_transform
        if transform is not None or target_transform is not None:
            if transforms is not None:
                problem = "give transforms, or transform and target_transform, but not both"
                raise errors.value(type(self).__name__, problem)
            transforms = _Separately(transform, target_transform)
        self.transforms = transforms

    def _transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        # Not `self.transforms`, since programs assign to `transform` later.
        return _Separately(self.transform, self.target_transform)(image, target)

    def __len__(self) -> int:
        raise errors.unsupported(type(self).__name__, "a VisionDataset must define __len__")

    def extra_repr(self) -> str:
        """More lines for `repr`."""
        return ""

    def __repr__(self) -> str:
        lines = [f"Dataset {type(self).__name__}", f"Number of datapoints: {len(self)}"]
        lines += [] if self.root is None else [f"Root location: {self.root}"]
        lines += self.extra_repr().splitlines()
        lines += [] if self.transforms is None else [repr(self.transforms)]
        return "\n    ".join(lines)


class _Separately:
    def __init__(self, transform: Transform | None, target_transform: Transform | None) -> None:
        self.transform, self.target_transform = transform, target_transform

    def __call__(self, image: Any, target: Any) -> tuple[Any, Any]:
        if self.transform is not None:
            image = self.transform(image)
        if self.target_transform is not None:
            target = self.target_transform(target)
        return image, target

    def __repr__(self) -> str:
        labelled = {"Transform: ": self.transform, "Target transform: ": self.target_transform}
        lines = [
            label + repr(transform).replace("\n", "\n" + " " * len(label))
            for label, transform in labelled.items()
            if transform is not None
        ]
        return "\n".join(["StandardTransform", *lines])
