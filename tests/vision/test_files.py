"""Downloads, from a server on this machine, and files that are damaged or saved another way."""

import functools
import gzip
import hashlib
import http.server
import io
import os
import pickle
import subprocess
import sys
import tarfile
import threading

import numpy as np
import pytest
from PIL import Image

from reftorch.vision import datasets, transforms
from reftorch.vision.datasets.download import fetch
from vision.cases import cifar_files, mnist_files, noise, write

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def md5(data):
    return hashlib.md5(data).hexdigest()


def files_under(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.asked.append(self.path)


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path_factory.mktemp("served")
    handler = functools.partial(Handler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        server.folder, server.asked = folder, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_mnist_is_downloaded_once_from_the_first_mirror_that_has_it(server, tmp_path):
    packed = {f"{name}.gz": gzip.compress(data) for name, data in mnist_files().items()}
    write(server.folder / "good", packed)
    write(server.folder / "stale", dict.fromkeys(packed, b"<html>Moved</html>"))

    class Served(datasets.MNIST):
        mirrors = tuple(f"{server.url}/{name}/" for name in ("gone", "stale", "good"))
        resources = tuple((name, md5(data)) for name, data in packed.items())

    assert [len(Served(tmp_path, train, download=True)) for train in (True, False)] == [3, 2]
    assert files_under(tmp_path / "Served" / "raw") == packed | mnist_files()
    assert len(server.asked) == 3 * len(packed)


def test_cifar_takes_only_its_own_files_from_the_archive(server, tmp_path):
    members = {f"cifar-10-batches-py/{name}": data for name, data in cifar_files().items()}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, data in (members | {"../stray": b"x"}).items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    write(server.folder, {"cifar.tgz": archive.getvalue()})

    class Served(datasets.CIFAR10):
        url, tgz_md5 = f"{server.url}/cifar.tgz", md5(archive.getvalue())

    root = tmp_path / "data"
    write(root, {Served.filename: archive.getvalue()[:100]})  # from a download that broke off
    assert Served(root, download=True).targets == [0, 1, 2, 3, 4]
    (root / "cifar-10-batches-py" / "test_batch").unlink()
    assert Served(root, train=False, download=True).targets == [5]
    assert set(files_under(tmp_path)) == {Served.filename, *cifar_files()}
    assert len(server.asked) == 1


@pytest.mark.parametrize(
    "name, limit, cause",
    [("absent", 99, "404"), ("other", 99, "checksum"), ("right", 4, "4 bytes")],
)
def test_a_failed_download_says_why_and_changes_nothing(server, tmp_path, name, limit, cause):
    write(server.folder, {"right": b"right", "other": b"other"})
    write(tmp_path, {"file": b"old"})
    with pytest.raises(RuntimeError, match=f"{name}: .*{cause}"):
        fetch([f"{server.url}/{name}"], tmp_path / "file", md5(b"right"), limit)
    assert files_under(tmp_path) == {"file": b"old"}


@pytest.mark.parametrize("dataset", [datasets.MNIST, datasets.FashionMNIST, datasets.CIFAR10])
def test_a_missing_dataset(dataset, tmp_path):
    with pytest.raises(RuntimeError, match=r"(?s)not found.*download=True"):
        dataset(tmp_path)


@pytest.mark.parametrize(
    "name, pack",
    [
        (f"{IMAGES}.gz", gzip.compress),
        (f"{IMAGES}.gz", bytes),
        (IMAGES, gzip.compress),
        ("train-images.idx3-ubyte", bytes),
    ],
)
def test_mnist_however_it_was_unpacked(tmp_path, name, pack):
    files = mnist_files()
    files[name] = pack(files.pop(IMAGES))
    write(tmp_path / "MNIST" / "raw", files)
    assert datasets.MNIST(tmp_path).data.tolist() == noise(3, 4, 5).tolist()


@pytest.mark.parametrize(
    "content, cause",
    [
        (mnist_files()[IMAGES][:-1], "59 of 60 bytes"),
        (gzip.compress(mnist_files()[IMAGES], mtime=0)[:-9], "truncated"),
        (b"<!DOCTYPE html><html></html>", "not an idx file"),
        (b"", "not an idx file"),
        (mnist_files()["t10k-images-idx3-ubyte"], "2 train images, but 3 labels"),
    ],
    ids=range(5),
)
def test_damaged_mnist(tmp_path, content, cause):
    write(tmp_path / "MNIST" / "raw", mnist_files() | {IMAGES: content})
    with pytest.raises(RuntimeError, match=cause):
        datasets.MNIST(tmp_path)


def as_python_2_wrote_it(pixels):
    """The real files' form: strings that are bytes, and NumPy's module under its old name."""

    def string(data):
        return pickle.BINSTRING + len(data).to_bytes(4, "little") + data

    dtype = b"cnumpy\ndtype\n" + string(b"u1") + b"K\x00K\x01\x87R(K\x03" + string(b"|") + b"NNNtb"
    empty = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
    array = empty + b"(K\x01K\x01M\x00\x0c\x86" + dtype + b"\x89" + string(pixels) + b"tb"
    return b"\x80\x02}(" + string(b"data") + array + string(b"labels") + b"]K\x05au."


@pytest.mark.parametrize("protocol", ["Python 2", 3, 4, 5])
def test_cifar_in_every_pickle_format(tmp_path, protocol):
    pixels = noise(1, 3072) + np.uint8(5)
    if protocol == "Python 2":
        files = cifar_files() | {"test_batch": as_python_2_wrote_it(pixels.tobytes())}
    else:
        files = cifar_files(protocol)
    write(tmp_path / "cifar-10-batches-py", files)
    image, label = datasets.CIFAR10(tmp_path, train=False)[0]
    assert label == 5 and np.array_equal(np.transpose(image, (2, 0, 1)), pixels.reshape(3, 32, 32))


class Call:
    def __reduce__(self):
        return os.getpid, ()


@pytest.mark.parametrize(
    "content, cause",
    [
        (pickle.dumps({"data": Call()}), "getpid, which is not allowed"),
        (pickle.dumps({"data": np.array([None])}), "not of bytes"),
        (pickle.dumps({"data": noise(2, 3072), "labels": [1]}), "damaged"),
        (cifar_files()["test_batch"][:500], "truncated"),
        (b"<!DOCTYPE html>", "damaged"),
    ],
    ids=range(5),
)
def test_damaged_cifar(tmp_path, content, cause):
    write(tmp_path / "cifar-10-batches-py", cifar_files() | {"test_batch": content})
    with pytest.raises(RuntimeError, match=f"test_batch: .*{cause}"):
        datasets.CIFAR10(tmp_path, train=False)


@pytest.mark.parametrize(
    "name, cause", [("1.png", "no class folder"), ("cat/._1.png", "no valid file")]
)
def test_an_image_folder_with_nothing_to_load(tmp_path, name, cause):
    write(tmp_path, {name: b""})
    with pytest.raises(FileNotFoundError, match=cause):
        datasets.ImageFolder(tmp_path)


def test_a_16_bit_picture_keeps_its_values():
    picture = Image.fromarray(np.array([[0, 65535]], np.uint16))
    assert transforms.ToTensor()(picture).tolist() == [[[0, 65535]]]


def test_nothing_optional_is_imported_before_it_is_needed():
    source = """
import sys
sys.modules["PIL"] = None
import reftorch
print("reftorch.vision" in sys.modules)
from reftorch.vision import transforms
print(transforms.Resize(2)(reftorch.ones(1, 4, 4)).shape)
transforms.ToPILImage()(reftorch.ones(1, 4, 4))
"""
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert done.stdout == "False\ntorch.Size([1, 2, 2])\n"
    assert done.stderr.endswith("pip install 'reftorch[vision]'\n")
