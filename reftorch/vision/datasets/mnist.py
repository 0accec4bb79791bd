"""MNIST, by Yann LeCun, Corinna Cortes and Christopher Burges, and Fashion-MNIST in its format.

Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research.
"""

import gzip
import math
import os
import struct
import zlib
from collections.abc import Sequence
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np

from reftorch.base import errors
from reftorch.core.tensor import Tensor
from reftorch.operators.host import from_numpy
from reftorch.serialization.atomic import replace
from reftorch.vision.datasets.download import fetch
from reftorch.vision.datasets.vision import Root, VisionDataset
from reftorch.vision.transforms.composition import Transform
from reftorch.vision.transforms.functional import to_pil_image

_LARGEST_DOWNLOAD = 2**26
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_AGAIN = "delete the file, and pass download=True"


class MNIST(VisionDataset):
    """Handwritten digits, 28 by 28 and gray: 60,000 to train on and 10,000 to test."""

    mirrors: Sequence[str] = ["https://ossci-datasets.s3.amazonaws.com/mnist/"]
    resources: Sequence[tuple[str, str]] = [  # each file, and its MD5 sum
        ("train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
        ("train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"),
        ("t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"),
        ("t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"),
    ]
    classes: Sequence[str] = [f"{digit} - {name}" for digit, name in enumerate(_DIGITS)]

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
        part = "train" if train else "t10k"
        self.data = self._read(f"{part}-images-idx3-ubyte", ndim=3)
        self.targets = self._read(f"{part}-labels-idx1-ubyte", ndim=1).long()
        if len(self.data) != len(self.targets):
            problem = f"has {len(self.data)} {part} images, but {len(self.targets)} labels"
            raise errors.runtime(type(self).__name__, f"{self.raw_folder} {problem}")

    @property
    def raw_folder(self) -> str:
        return os.path.join(self.root, type(self).__name__, "raw")

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.classes)}

    def download(self) -> None:
        """Fetch the files that are missing. They are unpacked too, which torchvision needs."""
        for name, md5 in self.resources:
            packed = Path(self.raw_folder, name)
            if self._find(packed.stem) is None:
                urls = [f"{mirror.rstrip('/')}/{name}" for mirror in self.mirrors]
                fetch(urls, packed, md5, _LARGEST_DOWNLOAD)
                replace(str(packed.with_suffix("")), methodcaller("write", _contents(packed)))

    def _find(self, name: str) -> Path | None:
        # Some archive tools unpack "x-idx3-ubyte.gz" as "x.idx3-ubyte".
        spellings = name, f"{name}.gz", name.replace("-idx", ".idx")
        return next(filter(Path.is_file, [Path(self.raw_folder, each) for each in spellings]), None)

    def _read(self, name: str, ndim: int) -> Tensor:
        path = self._find(name)
        if path is None:
            problem = f"Dataset not found: {self.raw_folder} has neither {name} nor {name}.gz"
            raise errors.runtime(type(self).__name__, problem, "pass download=True")
        return _read_idx(path, ndim)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._transformed(to_pil_image(self.data[index]), int(self.targets[index]))

    def __len__(self) -> int:
        return len(self.data)

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"


class FashionMNIST(MNIST):
    """Clothes in ten classes, 28 by 28 and gray: 60,000 to train on and 10,000 to test."""

    mirrors: Sequence[str] = ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"]
    resources: Sequence[tuple[str, str]] = [
        ("train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"),
        ("train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"),
        ("t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"),
        ("t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"),
    ]
    classes: Sequence[str] = [
        *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
        *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ]


def _read_idx(path: Path, ndim: int) -> Tensor:
    """An idx file is a magic number, a big-endian size for each dimension, and then the bytes."""
    data, header = _contents(path), struct.Struct(f">4x{ndim}I")
    if len(data) < header.size or data[:4] != bytes([0, 0, 8, ndim]):
        raise errors.runtime(str(path), f"not an idx file of bytes in {ndim} dimension(s)", _AGAIN)
    shape = header.unpack_from(data)
    found, expected = len(data) - header.size, math.prod(shape)
    if found != expected:
        problem = f"truncated or damaged: it holds {found:,} of {expected:,} bytes"
        raise errors.runtime(str(path), problem, _AGAIN)
    return from_numpy(np.frombuffer(data, np.uint8, offset=header.size).reshape(shape).copy())


def _contents(path: Path) -> bytes:
    """Browsers unpack files and keep the name, so only the content tells what is gzipped."""
    data = path.read_bytes()
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (EOFError, OSError, zlib.error) as error:
        raise errors.runtime(str(path), f"truncated or damaged: {error}", _AGAIN) from None
