"""The checks on releases find the breaks that they are for, and allow what is no break."""

import argparse
import json
import sys
from types import ModuleType

import pytest

from release import command, pickled_names, saved, signatures, surface
from release.records import RELEASES


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("(a, b=1)", "(a, b=1, c=2, *, d=3, **more)"),
        ("(a, b)", "(a, b=1)"),
        ("(a, /)", "(renamed)"),
        ("(*, a=1, b=2)", "(b=2, *, a=1)"),
        ("(*sizes, **options)", "(*shape, out=None, **others)"),
        ("(a=...)", "(a=None)"),
    ],
)
def test_a_wider_signature_passes(earlier, later):
    assert signatures.breaks(earlier, later) == []


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("(a, b)", "(a)"),
        ("(a, b)", "(b, a)"),
        ("(a)", "(renamed)"),
        ("(a)", "(a, b)"),
        ("(a)", "(a, *, b)"),
        ("(a)", "(a, /)"),
        ("(a)", "(*args, **kwargs)"),
        ("(a, b=1)", "(a, *, b=1)"),
        ("(a, b=1)", "(a, c=0, b=1)"),
        ("(a=1)", "(a=2)"),
        ("(a='mean')", "(a=mean)"),
        ("(a=1)", "(a)"),
        ("(a=...)", "(a)"),
        ("(*, a=1)", "()"),
        ("(*sizes)", "(first=0, *sizes)"),
        ("(a, **options)", "(a)"),
    ],
)
def test_a_narrower_signature_fails(earlier, later):
    assert signatures.breaks(earlier, later)


def test_annotations_and_self_are_left_out():
    def method(self, a: int, *, b: str = "mean") -> int: ...

    assert signatures.as_text(method, is_method=True) == "(a, *, b='mean')"


RECORD = [
    "library:Base class (size)",
    "library:Base.size",
    "library:Base.step (closure=None)",
    "library:Child class (size) < library:Base",
    "library:Other is library:Base",
    "library:relu (input)",
]
LIBRARY = """
__all__ = ["Base", "Child", "Other", "relu"]
def relu(input): ...
class Base:
    def __init__(self, size): self.size = size
    def step(self, closure=None): ...
class Child(Base): ...
Other = Base
"""


def breaks_after(change, monkeypatch):
    library = ModuleType("library")
    monkeypatch.setitem(sys.modules, "library", library)
    exec(LIBRARY + change, vars(library))
    return surface.breaks(RECORD, {library.Base: library.Base(1)})


@pytest.mark.parametrize(
    "change",
    [
        "",
        "Base.__init__ = lambda self, size: None; Base.size = 1",
        "Base.__init__ = lambda self, size: None; Base.size = property(lambda self: 1)",
        "Base.step = staticmethod(lambda closure=None: None)",
    ],
)
def test_another_way_to_offer_a_name_passes(change, monkeypatch):
    assert breaks_after(change, monkeypatch) == []


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ("del relu", "library:relu: is gone"),
        ("relu = lambda x: x", "library:relu: input is gone"),
        ("import math as relu", "library:relu: has no signature"),
        ("__all__.pop()", "library:relu: is not in __all__"),
        ("del Base.step", "library:Base.step: is gone"),
        ("Base.__init__ = lambda self, size: None", "library:Base.size: is gone"),
        ("Child.step = lambda self: None", "library:Child.step: closure is gone"),
        ("class Child: ...", "library:Child: is not a subclass"),
        ("Other = Child", "library:Other: is not library:Base"),
    ],
)
def test_a_lost_name_fails(change, problem, monkeypatch):
    assert any(found.startswith(problem) for found in breaks_after(change, monkeypatch))


@pytest.mark.parametrize("path", ["reftorch.nn:Conv1d", "reftorch.nn:Gone", "reftorch.gone:Linear"])
def test_a_path_in_a_pickle_that_leads_elsewhere_fails(path):
    assert pickled_names.breaks([f"{path} reftorch.nn:Linear"])


def test_a_lost_choice_or_a_new_requirement_fails():
    def facts(**options):
        parser = argparse.ArgumentParser()
        parser.add_argument("--profile", **options)
        return set(command.grammar(parser))

    recorded = facts(choices=["quick", "deep"])
    assert recorded <= facts(choices=["quick", "deep", "deeper"])
    assert not recorded <= facts(choices=["quick"])
    assert not recorded <= facts(choices=["quick", "deep"], required=True)


def test_an_optimizer_that_loses_its_state_fails():
    files, (_, load) = saved.files_of(RELEASES[0]), saved.FORMATS["pickle"]
    run = load(files["Adam.pickle"])
    run["optimizer"].state.clear()
    assert list(saved.differences(saved.use("Adam", run), json.loads(files["Adam.json"])))
