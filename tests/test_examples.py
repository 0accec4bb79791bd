"""The Fashion-MNIST examples, on made-up data."""

import gzip
import hashlib
import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def idx(array):
    header = struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


def made_up_files():
    """Noise, with a bright band whose height is the class."""
    random, files = np.random.default_rng(0), {}
    for part in ("train", "t10k"):
        labels, images = random.integers(10, size=300), random.integers(100, size=(300, 28, 28))
        images[np.arange(28) // 3 == labels[:, None]] += 150
        files[f"{part}-images-idx3-ubyte"] = idx(images)
        files[f"{part}-labels-idx1-ubyte"] = idx(labels)
    return files


FILES = made_up_files()


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "my data"
    path.mkdir()
    for name, data in FILES.items():
        (path / f"{name}.gz").write_bytes(gzip.compress(data))
    return path


@pytest.fixture
def fashion_mnist(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    module = __import__("fashion_mnist")
    monkeypatch.setattr(module.InOneFolder, "mirrors", [])  # so that no test reaches a real host
    return module


def run_example(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["mlp.py", "cnn.py"])
def test_an_example_learns(name, folder):
    done = run_example(name, "--data", folder, "--limit=250", "--batch-size=16", "--epochs=2")
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"Epoch 2: .* accuracy ([\d.]+)%", done.stdout)[1]) > 90


def test_a_missing_folder_is_a_message_and_not_a_traceback(tmp_path):
    done = run_example("mlp.py", "--data", tmp_path / "absent")
    assert done.returncode == 1 and done.stderr.startswith("error:") and IMAGES in done.stderr


DAMAGE = {
    "short": (IMAGES, FILES[IMAGES][:-1], "truncated"),
    "short gzip": (IMAGES, gzip.compress(FILES[IMAGES])[:5000], "truncated"),
    "empty": (IMAGES, b"", "not an idx file"),
    "a web page": (IMAGES, b"<!DOCTYPE html><html></html>", "not an idx file"),
    "swapped": (IMAGES, FILES[LABELS], "not an idx file"),
    "other images": (IMAGES, idx(np.zeros((300, 8, 8))), r"shape \(300, 8, 8\)"),
    "too few labels": (LABELS, idx(np.zeros(5)), "300 train images, but 5 labels"),
    "other classes": (LABELS, idx(np.full(300, 26)), "label of 26"),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_a_wrong_file_is_explained(fashion_mnist, folder, case):
    name, data, words = DAMAGE[case]
    (folder / f"{name}.gz").write_bytes(data)
    with pytest.raises(RuntimeError, match=words):
        fashion_mnist.load(folder, train=True)


def test_the_systems_copy_comes_before_a_download(fashion_mnist, folder, monkeypatch):
    monkeypatch.setattr(fashion_mnist, "SYSTEM_FOLDER", folder)
    images, labels = fashion_mnist.load(None, train=True)
    assert (idx(images.numpy()), idx(labels.numpy())) == (FILES[IMAGES], FILES[LABELS])


def test_a_download_is_the_last_resort(fashion_mnist, folder, tmp_path, monkeypatch):
    sums = [(path.name, hashlib.md5(path.read_bytes()).hexdigest()) for path in folder.iterdir()]
    monkeypatch.setattr(fashion_mnist.InOneFolder, "mirrors", [folder.as_uri()])
    monkeypatch.setattr(fashion_mnist.InOneFolder, "resources", sums)
    monkeypatch.setattr(fashion_mnist, "SYSTEM_FOLDER", tmp_path / "absent")
    monkeypatch.setattr(fashion_mnist, "DOWNLOAD_FOLDER", tmp_path / "new" / "data")
    assert idx(fashion_mnist.load(None, train=True)[0].numpy()) == FILES[IMAGES]
    assert (tmp_path / "new" / "data" / IMAGES).read_bytes() == FILES[IMAGES]
