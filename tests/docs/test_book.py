"""The script that keeps the book fresh. `make lint` runs it on the book itself."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]
book = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts/book.py")))


def example(code, output=None):
    return f"```python\n{code}\n```\n" + (f"\n```text\n{output}\n```\n" if output else "")


def test_every_picture_is_shown():
    pages = "".join(path.read_text(encoding="utf-8") for path in book.BOOK.glob("*.md"))
    pictures = {path.relative_to(book.BOOK).as_posix() for path in book.BOOK.glob("*/*.svg")}
    assert pictures == set(re.findall(r"!\[[^]]+\]\(([^)]+)\)", pages))


def test_a_definition_is_found_by_name(tmp_path):
    path = tmp_path / "source.py"
    path.write_text("def f(): ...\nclass A:\n    @property\n    def f(self):\n        return 1\n")
    assert book.definition(path, "f") == "def f(): ..."
    assert book.definition(path, "A.f") == "@property\ndef f(self):\n    return 1"
    with pytest.raises(LookupError, match=r"A\.g"):
        book.definition(path, "A.g")


def test_an_excerpt_replaces_the_old_one_and_nothing_else():
    request = "<!-- source: reftorch/base/shapes.py broadcast -->\n"
    old = example("raise SystemExit('an excerpt is not run')") + "<!-- end -->\n"
    page, _ = book.refreshed(f"{request}\nProse.\n\n{request}{old}")
    assert page.count("def broadcast(") == 2
    assert "\nProse.\n" in page
    assert "SystemExit" not in page
    assert book.refreshed(page)[0] == page


def test_examples_share_their_variables_and_show_what_they_print():
    page, _ = book.refreshed(example("x = 6", "old") + "\n" + example("print(x * 7)", "41"))
    assert page == example("x = 6") + "\n" + example("print(x * 7)", "42")


def test_an_example_raises_just_where_it_says():
    code = "raise ValueError('no')  # raises"
    assert book.refreshed(example(code))[0] == example(code, "ValueError: no")
    with pytest.raises(NameError):
        book.refreshed(example(f"misspelt\n{code}"))
    with pytest.raises(AssertionError, match="meant to raise"):
        book.refreshed(example("1 + 1  # raises"))


def test_stale_pages_and_pictures_are_found(tmp_path):
    code = "import pathlib\nprint(pathlib.Path('new.svg').write_text('<svg/>'))"
    page, pictures = tmp_path / "page.md", tmp_path / "pictures"
    page.write_text(example(code, "5"))
    pictures.mkdir()
    (pictures / "old.svg").write_text("<svg/>")
    assert book.stale_files(tmp_path) == {
        page: example(code, "6"),
        pictures / "new.svg": "<svg/>",
        pictures / "old.svg": None,
    }
    page.write_text(example(code, "6"))
    (pictures / "old.svg").rename(pictures / "new.svg")
    assert book.stale_files(tmp_path) == {}
