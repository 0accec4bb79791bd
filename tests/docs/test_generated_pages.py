"""The scripts behind the reading order and the list of primitives."""

import inspect
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from reftorch.autograd.engine import run_backward
from reftorch.core.primitive import PRIMITIVES, apply
from reftorch.core.record import record

ROOT = Path(__file__).parents[2]
reading = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts/reading_order.py")))
primitives = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts/primitives.py")))


@pytest.mark.parametrize("function", [apply, record, run_backward])
def test_a_central_function_fits_on_one_screen(function):
    assert len(inspect.getsourcelines(function)[0]) <= 40


def test_the_reading_order_has_what_the_trace_enters():
    entered = reading.entered_files()
    assert {"primitive", "record", "engine", "backend"} <= {Path(file).stem for file in entered}
    table = reading.table(entered)
    assert set(re.findall(r"\(\.\./\.\./(.+?)\)", table)) == entered
    total = sum(len((ROOT / file).read_text(encoding="utf-8").splitlines()) for file in entered)
    assert f"| Total | {total} |" in table and total < 2500


def test_the_reading_order_refuses_to_be_wrong_or_long():
    noted = set(reading.NOTES)
    with pytest.raises(SystemExit, match=r"now enters reftorch/core/views\.py"):
        reading.table(noted | {"reftorch/core/views.py"})
    with pytest.raises(SystemExit, match=r"doesn't enter reftorch/core/graph\.py"):
        reading.table(noted - {"reftorch/core/graph.py"})
    with pytest.raises(SystemExit, match="must stay under 1,000"):
        reading.table(noted, limit=1000)


def test_every_primitive_is_listed_once():
    names = re.findall(r"^\| `(\w+)` \|", primitives.page(), re.MULTILINE)
    assert sorted(names) == sorted(PRIMITIVES)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("mul", "| `input * other`. | rules | [`operators/arithmetic.py`]"),
        ("slice", "| rules | [`operators/slicing.py`]"),
        ("cat", "| joint rule |"),
        ("formula", "| decomposition |"),
        ("assign", "| write |"),
        ("argmax", "| none |"),
    ],
)
def test_a_primitives_row(name, cells):
    assert cells in primitives.row(PRIMITIVES[name])
