"""What a release saves for later ones to open.

A case is a function that makes an object, and one that uses it. A release records the object's
files and what using it gave. Cases may be added, but a recorded one keeps its name and its use.
"""

import contextlib
import functools
import io
import pickle
import tarfile
import warnings

import numpy as np

import reftorch as torch
from reftorch.compute.backend import Backend
from reftorch.compute.formula import Formula
from release import saved_layers, saved_training, saved_values

ARCHIVE = "saved.tar.xz"
CASES = dict([*saved_layers.cases(), *saved_training.cases(), *saved_values.cases()])


def _save(value):
    file = io.BytesIO()
    torch.save(value, file)
    return file.getvalue()


# How to write and read each kind of file, by its suffix.
FORMATS = {
    "pt": (_save, lambda data: torch.load(io.BytesIO(data), weights_only=False)),
    "pickle": (pickle.dumps, pickle.loads),
}


@contextlib.contextmanager
def _seeded(seed):
    with torch.random.fork_rng(), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # such as that of v2.ToTensor's deprecation
        torch.manual_seed(seed)
        yield


def make(name):
    with _seeded(0):
        return CASES[name][0]()


def use(name, value):
    with _seeded(2):
        return plain(CASES[name][1](value))


def plain(value):
    """As JSON can hold it."""
    if isinstance(value, torch.Tensor):
        numbers = torch.view_as_real(value.resolve_conj()) if value.is_complex() else value
        kind = f"{type(value).__name__} {value.dtype} {list(value.shape)} {value.requires_grad}"
        return {kind: plain(numbers.flatten().tolist())}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return float(f"{value:.7g}") if isinstance(value, float) else value


def differences(found, recorded, where="result"):
    """Floats get the leeway of float32 sums that are taken in another order."""
    if isinstance(found, dict) and isinstance(recorded, dict) and list(found) == list(recorded):
        for key in recorded:
            yield from differences(found[key], recorded[key], f"{where}[{key!r}]")
    elif isinstance(found, list) and isinstance(recorded, list) and len(found) == len(recorded):
        for position, pair in enumerate(zip(found, recorded)):
            yield from differences(*pair, f"{where}[{position}]")
    elif isinstance(found, float) and isinstance(recorded, float):
        if not abs(found - recorded) <= 1e-5 + 1e-4 * abs(recorded):
            yield f"{where} is {found}, and was {recorded}"
    elif found != recorded:
        yield f"{where} is {found!r}, and was {recorded!r}"


@functools.cache
def files_of(release):
    with tarfile.open(release / ARCHIVE) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def examples():
    """An instance of as many public classes as are simple to make, by class."""
    values = [
        *(torch.ones(1), torch.float32, torch.nn.Module()),
        *(Backend("example", np), Formula(lambda xp, x: x), torch.autocast("cpu")),
        torch.nn.Linear(1, 1).register_forward_hook(print),
    ]
    for name in CASES:
        made = make(name)
        values += made.values() if isinstance(made, dict) else [made]
    return {type(value): value for value in reversed(values)}
