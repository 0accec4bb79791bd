"""The lint that keeps arrays within implementations. `make lint` runs it on the library."""

import importlib.util
import runpy
import textwrap
from pathlib import Path

import pytest

from reftorch.core.primitive import PRIMITIVES

LINT = runpy.run_path(str(Path(__file__).parents[2] / "scripts/array_access.py"))
IMPORTS = """\
from reftorch.compute.backend import quietly
from reftorch.core.primitive import primitive
from reftorch.core.tensor import wrap
from reftorch.dispatch.declare import public
"""

# The lines that the lint must report end in "# caught".
PLANTED = {
    "operator": """
        @public
        def planted(x):
            return x._array  # caught
    """,
    "unused function": """
        def planted(x):
            return planted(x._cached)  # caught
    """,
    "rule in a decorator": """
        @primitive(x=lambda grad: grad._backend.xp.negative(grad))  # caught
        def planted(x):
            return wrap(-x._array, x.dtype, x._backend)
    """,
    "rule with a name": """
        def rule(grad):
            return wrap(grad, None, None)  # caught

        @primitive(x=rule)
        def planted(x):
            return x._array
    """,
    "helper shared with an operator": """
        def inner(x):
            return x._array  # caught

        def outer(x):
            return inner(x)

        @primitive()
        def planted(x):
            return outer(x)

        @public
        def operator(x):
            return outer(x)
    """,
    "operator that only an implementation calls": """
        @public
        def operator(x):
            return x._array  # caught

        @primitive()
        def planted(x):
            return operator(x)
    """,
    "kernels and storages": """
        def planted(x, backend, file):
            x._backend.matmul(x, x)  # caught
            backend.run(x)  # caught
            x._storage.cells()  # caught
            x.matmul(x).flatten(), file.read(), x._storage.size(), backend.supports(x.dtype)
    """,
    "nothing": """
        @quietly
        def inner(x):
            return x._array

        def outer(x):
            return [inner(y) for y in x]

        def formula(xp, x):
            return x._backend.xp

        @primitive(x=lambda grad: -grad)
        def planted(x):
            return wrap(outer(x), x.dtype, x._backend)
    """,
}


@pytest.mark.parametrize("case", PLANTED)
def test_it_reports_the_planted_lines_and_no_others(case, tmp_path):
    path, source = tmp_path / "planted.py", IMPORTS + textwrap.dedent(PLANTED[case])
    path.write_text(source, encoding="utf-8")
    spec = importlib.util.spec_from_file_location("planted", path)
    module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
        found = LINT["violations"]([module])
    finally:
        PRIMITIVES.pop("planted", None)
    marked = {n for n, line in enumerate(source.splitlines(), 1) if line.endswith("# caught")}
    assert {int(line.removeprefix(f"{path}:").partition(":")[0]) for line in found} == marked


def test_each_exempt_module_needs_to_be(monkeypatch):
    modules = {module.__name__: module for module in LINT["library"]()}
    for name in list(LINT["EXEMPT"]):
        monkeypatch.delitem(LINT["EXEMPT"], name)
        assert LINT["violations"]([modules[name]]), name
