import doctest
import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).parents[2]


def test_it_loads_on_first_use_and_needs_no_devices_library():
    program = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["pyopencl", "cupy", "wgpu"]))  # importing them now fails
        import reftorch as torch
        assert "reftorch.explain" not in sys.modules
        for dialect in ("opencl", "cuda", "wgsl"):
            print(torch.explain.kernel(torch.exp, torch.ones(2), dialect=dialect))
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(word in done.stdout for word in ("__kernel", "__global__", "@compute"))


@pytest.mark.slow
def test_the_notebook_shows_pictures():
    notebook = nbformat.read(ROOT / "examples/explain.ipynb", as_version=4)
    nbclient.execute(notebook)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    *pictures, trace, kernel = outputs
    assert len(pictures) == 5 and all("image/svg+xml" in picture.data for picture in pictures)
    assert "line 4  h = w * x" in trace.data["text/html"]
    assert "\n__kernel void" in kernel.text


def test_the_manuals_examples_print_what_it_says():
    page = (ROOT / "docs/explain.md").read_text("utf-8")
    text = "\n".join(re.findall(r"```pycon\n(.*?)```", page, re.DOTALL))
    text = re.sub(r"\n\n(?!>>>)", "\n<BLANKLINE>\n", text)
    examples = doctest.DocTestParser().get_doctest(text, {}, "explain.md", None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert failed == 0 and tried > 10
