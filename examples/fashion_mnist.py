"""Fashion-MNIST: 70,000 pictures of clothes, 28 by 28 and grey, in ten classes.

By Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research (2017), under the MIT licence:
https://github.com/zalandoresearch/fashion-mnist
"""

import gzip
import hashlib
import http.client
import math
import os
import struct
import urllib.request
import zlib
from pathlib import Path

import numpy as np

URL = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion"
SYSTEM_FOLDER = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
DOWNLOAD_FOLDER = Path("data/fashion-mnist")
# Of the unpacked files, since the same file can be gzipped in many ways.
SHA256 = {
    "train-images-idx3-ubyte": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1-ubyte": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    "t10k-images-idx3-ubyte": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    "t10k-labels-idx1-ubyte": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
}


class DataError(Exception):
    """The data is missing or damaged. The message says what to do."""


def load(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    """The images and labels, as bytes, of the part "train" or "t10k"."""
    images = read_idx(find(folder, f"{part}-images-idx3-ubyte"), item_shape=(28, 28))
    labels = read_idx(find(folder, f"{part}-labels-idx1-ubyte"), item_shape=())
    if len(images) != len(labels) or not len(labels):
        raise DataError(f"{folder} has {len(images)} {part} images and {len(labels)} labels")
    if labels.max() > 9:
        raise DataError(f"{folder} has a {part} label of {labels.max()}; the classes are 0 to 9")
    return images, labels


def find(folder: Path, name: str) -> Path:
    # Some archive tools unpack "x-idx3-ubyte.gz" as "x.idx3-ubyte".
    for spelling in (name, f"{name}.gz", name.replace("-idx", ".idx")):
        if (folder / spelling).is_file():
            return folder / spelling
    raise DataError(f"{folder} has neither {name} nor {name}.gz")


def read_idx(path: Path, item_shape: tuple[int, ...]) -> np.ndarray:
    """An idx file is a mark, a big-endian size for each dimension, and then the bytes."""
    try:
        data = unpacked(path.read_bytes(), path)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    ndim = 1 + len(item_shape)
    header = struct.Struct(f">4x{ndim}I")
    if len(data) < header.size or data[:4] != bytes([0, 0, 8, ndim]):
        raise DataError(f"{path} is not an idx file of bytes in {ndim} dimension(s)")
    shape = header.unpack_from(data)
    if shape[1:] != item_shape:
        raise DataError(f"{path} holds items of shape {shape[1:]}, not {item_shape}")
    found, expected = len(data) - header.size, math.prod(shape)
    if found != expected:
        raise DataError(f"{path} is truncated or damaged: it holds {found} of {expected} bytes")
    return np.frombuffer(data, np.uint8, offset=header.size).reshape(shape)


def unpacked(data: bytes, source: object) -> bytes:
    """Browsers unpack files and keep the name, so only the content tells what is gzipped."""
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (EOFError, OSError, zlib.error) as error:
        raise DataError(f"{source} is truncated or damaged: {error}") from None


def default_folder() -> Path:
    """The system's copy if there is one, and otherwise a download."""
    return SYSTEM_FOLDER if SYSTEM_FOLDER.is_dir() else download(DOWNLOAD_FOLDER, URL)


def download(folder: Path, url: str) -> Path:
    """Fetch the files that `folder` lacks. Each one appears whole and checked, or not at all."""
    for name, checksum in SHA256.items():
        path, source = folder / f"{name}.gz", f"{url.rstrip('/')}/{name}.gz"
        if path.exists() or (folder / name).exists():
            continue
        print(f"Downloading {source}", flush=True)
        try:
            with urllib.request.urlopen(source, timeout=30) as response:
                data = response.read()
        except (OSError, ValueError, http.client.HTTPException) as error:
            fix = "fetch the four files some other way, and pass --data FOLDER"
            raise DataError(f"cannot download {source} ({error}); {fix}") from None
        if hashlib.sha256(unpacked(data, source)).hexdigest() != checksum:
            raise DataError(f"{source} is not the expected file: its checksum differs")
        write_atomically(path, data)
    return folder


def write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(data)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror}") from None
