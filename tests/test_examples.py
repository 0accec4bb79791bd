"""The examples, on made-up data. Downloads go only to a server that the test starts."""

import functools
import gzip
import hashlib
import http.server
import re
import struct
import subprocess
import sys
import threading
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
    monkeypatch.setattr(module, "URL", None)  # so that no test can reach the real host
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


@pytest.mark.parametrize("name", [IMAGES, f"{IMAGES}.gz", "train-images.idx3-ubyte"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_files_are_read_however_they_were_saved(fashion_mnist, folder, name, pack):
    (folder / f"{IMAGES}.gz").unlink()
    (folder / name).write_bytes(pack(FILES[IMAGES]))
    images, labels = fashion_mnist.load(folder, "train")
    assert (idx(images), idx(labels)) == (FILES[IMAGES], FILES[LABELS])


DAMAGE = {
    "short": (IMAGES, FILES[IMAGES][:-1], "truncated"),
    "short gzip": (IMAGES, gzip.compress(FILES[IMAGES])[:5000], "truncated"),
    "empty": (IMAGES, b"", "not an idx file"),
    "a web page": (IMAGES, b"<!DOCTYPE html><html></html>", "not an idx file"),
    "swapped": (IMAGES, FILES[LABELS], "not an idx file"),
    "other images": (IMAGES, idx(np.zeros((300, 8, 8))), r"shape \(8, 8\)"),
    "too few labels": (LABELS, idx(np.zeros(5)), "300 train images and 5 labels"),
    "other classes": (LABELS, idx(np.full(300, 26)), "label of 26"),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_a_wrong_file_is_explained(fashion_mnist, folder, case):
    name, data, words = DAMAGE[case]
    (folder / f"{name}.gz").write_bytes(data)
    with pytest.raises(fashion_mnist.DataError, match=words):
        fashion_mnist.load(folder, "train")


@pytest.fixture
def target(fashion_mnist, folder, tmp_path, monkeypatch):
    """Where `default_folder` will download to, from a local server of `folder`."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        sums = {name: hashlib.sha256(data).hexdigest() for name, data in FILES.items()}
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(fashion_mnist, "URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(fashion_mnist, "SHA256", sums)
        monkeypatch.setattr(fashion_mnist, "SYSTEM_FOLDER", tmp_path / "absent")
        monkeypatch.setattr(fashion_mnist, "DOWNLOAD_FOLDER", tmp_path / "new" / "data")
        yield fashion_mnist.DOWNLOAD_FOLDER
        server.shutdown()


def test_a_download_happens_once(fashion_mnist, folder, target):
    assert fashion_mnist.default_folder() == target
    for path in folder.iterdir():
        assert (target / path.name).read_bytes() == path.read_bytes()
        path.unlink()
    assert fashion_mnist.default_folder() == target and len(list(target.iterdir())) == 4


@pytest.mark.parametrize(
    ("served", "words"),
    [(None, "404.*--data"), (b"other", "checksum"), (gzip.compress(b"cut")[:-4], "truncated")],
    ids=["missing", "wrong", "cut"],
)
def test_a_failed_download_keeps_only_the_good_files(fashion_mnist, folder, target, served, words):
    (folder / f"{LABELS}.gz").unlink()
    if served:
        (folder / f"{LABELS}.gz").write_bytes(served)
    with pytest.raises(fashion_mnist.DataError, match=words):
        fashion_mnist.default_folder()
    assert [path.name for path in target.iterdir()] == [f"{IMAGES}.gz"]


def test_a_failed_write_leaves_nothing(fashion_mnist, target, monkeypatch):
    def fill_the_disk(path, data):
        path.write_text("the beginning")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(fashion_mnist.DataError, match="No space"):
        fashion_mnist.default_folder()
    assert not list(target.iterdir())
