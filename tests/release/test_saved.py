"""What each release saved still loads, and does what it did."""

import importlib
import json

import pytest

from release import pickled_names, saved
from release.records import RELEASES, each_release, lines

FILES = [
    pytest.param(release, file, id=f"{release.name}/{file}")
    for release in RELEASES
    for file in saved.files_of(release)
    if file.rpartition(".")[2] in saved.FORMATS
]


@pytest.mark.parametrize(("release", "file"), FILES)
def test_a_file_gives_the_recorded_results(release, file):
    files, (name, _, suffix) = saved.files_of(release), file.rpartition(".")
    _, load = saved.FORMATS[suffix]
    found = saved.use(name, load(files[file]))
    assert list(saved.differences(found, json.loads(files[f"{name}.json"]))) == []


@each_release
def test_saved_functions_and_classes_load_as_the_public_ones(release):
    for line in lines(release, "names.txt"):  # `load` looks only in modules that are imported
        importlib.import_module(line.partition(":")[0])
    _, load = saved.FORMATS["pt"]
    loaded = load(saved.files_of(release)["callables"])
    assert len(loaded) > 1000
    assert [names for names, value in loaded if not pickled_names.is_named(value, names)] == []
