"""Fashion-MNIST: 70,000 pictures of clothes, 28 by 28 and grey, in ten classes.

By Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research (2017), under the MIT licence:
https://github.com/zalandoresearch/fashion-mnist
"""

from pathlib import Path

import reftorch as torch
from reftorch.vision.datasets import FashionMNIST

SYSTEM_FOLDER = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
DOWNLOAD_FOLDER = Path("data/fashion-mnist")


class InOneFolder(FashionMNIST):
    """The four files lie in `root` itself, and not in torchvision's subfolders."""

    @property
    def raw_folder(self) -> str:
        return str(self.root)


def load(folder: Path | None, train: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """Images and labels, from `folder`, or else the system's copy, or else a download."""
    download = folder is None and not SYSTEM_FOLDER.is_dir()
    folder = folder or (DOWNLOAD_FOLDER if download else SYSTEM_FOLDER)
    found = InOneFolder(folder, train, download=download)
    images, labels = found.data, found.targets
    if not len(images) or images.shape[1:] != (28, 28):
        raise RuntimeError(f"{folder} holds images of shape {tuple(images.shape)}, not 28 by 28")
    if labels.max() > 9:
        raise RuntimeError(f"{folder} has a label of {labels.max()}; the classes are 0 to 9")
    return images, labels
