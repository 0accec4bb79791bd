"""CIFAR-10, by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton."""

import shutil
import tarfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from reftorch.base import errors
from reftorch.compute.backend import HostArray
from reftorch.serialization.atomic import replace
from reftorch.vision.datasets import plain_pickle
from reftorch.vision.datasets.download import fetch
from reftorch.vision.datasets.vision import Root, VisionDataset
from reftorch.vision.transforms.composition import Transform
from reftorch.vision.transforms.functional import to_pil_image

_TRAIN = [f"data_batch_{number}" for number in range(1, 6)]
_TEST, _META = "test_batch", "batches.meta"
_LARGEST_DOWNLOAD = 2**28


class CIFAR10(VisionDataset):
    """Colour photographs, 32 by 32, in ten classes: 50,000 to train on and 10,000 to test."""

    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    filename = "cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    base_folder = "cifar-10-batches-py"

    def __init__(
        self,
        root: Root,
        train: bool = True,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        batches = [_read_batch(self._find(name)) for name in (_TRAIN if train else [_TEST])]
        self.data = np.concatenate([images for images, _ in batches]).transpose(0, 2, 3, 1)
        self.targets = [label for _, labels in batches for label in labels]
        self.classes = _read_classes(self._find(_META))
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}

    def download(self) -> None:
        """Fetch the archive, if any file is missing, and take those files out of it."""
        folder, archive = Path(self.root, self.base_folder), Path(self.root, self.filename)
        missing = {
            f"{self.base_folder}/{name}": folder / name
            for name in (*_TRAIN, _TEST, _META)
            if not (folder / name).is_file()
        }
        if missing:
            fetch([self.url], archive, self.tgz_md5, _LARGEST_DOWNLOAD)
            folder.mkdir(exist_ok=True)
            _extract(archive, missing)

    def _find(self, name: str) -> Path:
        path = Path(self.root, self.base_folder, name)
        if not path.is_file():
            problem = f"Dataset not found: there is no {path}"
            raise errors.runtime(type(self).__name__, problem, "pass download=True")
        return path

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._transformed(to_pil_image(self.data[index]), self.targets[index])

    def __len__(self) -> int:
        return len(self.data)

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"


def _extract(archive: Path, destinations: dict[str, Path]) -> None:
    """Only the members that are asked for, so the archive has no say in what is written where."""
    with tarfile.open(archive) as members:
        for member in members:
            if member.name in destinations and (source := members.extractfile(member)):
                replace(str(destinations[member.name]), partial(shutil.copyfileobj, source))


def _read_batch(path: Path) -> tuple[HostArray, list[int]]:
    try:
        batch = plain_pickle.load(path)
        labels = [int(label) for label in batch["labels"]]
        return batch["data"].values.reshape(len(labels), 3, 32, 32), labels
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise _damaged(path, error) from None


def _read_classes(path: Path) -> list[str]:
    try:
        return [plain_pickle.text(name) for name in plain_pickle.load(path)["label_names"]]
    except Exception as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> RuntimeError:
    problem = f"damaged, or not a file of CIFAR-10 ({type(error).__name__}: {error})"
    return errors.runtime(str(path), problem, "delete the file, and pass download=True")
