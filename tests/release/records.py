"""Where the records of each release lie, and how their lines and names are read."""

import functools
import importlib
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASES = sorted(FIXTURES.glob("release-*"))

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def lines(release, name):
    text = (release / name).read_text(encoding="utf-8")
    return [line for line in text.splitlines() if not line.startswith("#")]


def resolve(name):
    """The object that a name such as "reftorch.nn:Linear.forward" stands for."""
    module, _, attributes = name.partition(":")
    return functools.reduce(getattr, attributes.split("."), importlib.import_module(module))
