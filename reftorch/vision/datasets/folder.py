"""Images in a folder for each class: root/cat/1.png, root/dog/1.png."""

import os
from collections.abc import Callable
from typing import Any

from reftorch.base import errors
from reftorch.base.report import Report
from reftorch.vision.datasets.vision import Root, VisionDataset
from reftorch.vision.images import PILImage, pillow
from reftorch.vision.transforms.composition import Transform

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def default_loader(path: Root) -> PILImage:
    """The file as a PIL image in RGB."""
    with pillow().open(path) as picture:
        return picture.convert("RGB")


class ImageFolder(VisionDataset):
    """Images in a folder for each class. The classes are numbered in the order of their names.

    `is_valid_file` is given a path.
    """

    def __init__(
        self,
        root: Root,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.loader = loader
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples: list[tuple[str, int]] = []
        for name, target in sorted(self.class_to_idx.items()):
            folder = os.path.join(os.path.expanduser(self.root), name)
            paths = list(filter(is_valid_file or _is_image, _files_under(folder)))
            if not paths and not allow_empty:
                hint = f"remove it, or pass allow_empty=True; images end in {IMG_EXTENSIONS}"
                raise _not_found(f"found no valid file in {folder}", hint)
            self.samples += [(path, target) for path in paths]
        self.imgs = self.samples
        self.targets = [target for _, target in self.samples]

    def find_classes(self, directory: Root) -> tuple[list[str], dict[str, int]]:
        """The names of the classes, and the number of each. A subclass may choose others."""
        with os.scandir(os.path.expanduser(directory)) as entries:
            names = sorted(entry.name for entry in entries if entry.is_dir())
        if not names:
            hint = "put the images into a folder for each class, even if there is only one"
            raise _not_found(f"found no class folder in {directory}", hint)
        return names, {name: index for index, name in enumerate(names)}

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return self._transformed(self.loader(path), target)

    def __len__(self) -> int:
        return len(self.samples)


def _files_under(folder: str) -> list[str]:
    walk = sorted(os.walk(folder, followlinks=True))
    return [os.path.join(parent, name) for parent, _, names in walk for name in sorted(names)]


def _is_image(path: str) -> bool:
    # macOS leaves a "._x.jpg" beside each "x.jpg" on other systems' disks. It is no image.
    return path.lower().endswith(IMG_EXTENSIONS) and not os.path.basename(path).startswith("._")


def _not_found(problem: str, hint: str) -> FileNotFoundError:
    report = Report("file", f"ImageFolder: {problem}", hints=[hint])
    return errors.reported(FileNotFoundError, report)
