"""A failing case, written as a script that needs nothing of the suite."""

import math
from typing import Any

import numpy as np

from reftorch.base.dtypes import DType
from reftorch_conformance.case import Case
from reftorch_conformance.comparing import Departure
from reftorch_conformance.running import WEIGHTS
from reftorch_conformance.values import Values

_IMPORTS = {
    "inf": "from math import inf, nan",
    "nan": "from math import inf, nan",
    "np.": "import numpy as np",
    "torch": "import reftorch as torch",
    "F.": "import reftorch.nn.functional as F",
    "Window(": "from reftorch.base.window import Window",
    "kernel(": "from reftorch_conformance.kernels import Layout, kernel",
}


def script(case: Case, found: Departure, device: str, note: str = "") -> str:
    body = [f"torch.set_default_device({device!r}){note}", *_inputs(case, found.label)]
    body += case.code.splitlines()
    if case.order and not found.label.startswith("result"):
        body += _backward(case)
    body += _check(found)
    text = "\n".join(body)
    imports = dict.fromkeys(line for word, line in _IMPORTS.items() if word in text)
    return "\n".join([*imports, "", text, ""])


def _inputs(case: Case, label: str) -> list[str]:
    lines = []
    for name, data in case.inputs.items():
        cells, view = data.recipe()
        made = literal(cells, data.dtype)
        if label == f"{name}_cells":
            lines.append(f"{label} = {made}")
            made = f"{label}.detach()"
        lines.append(f"{name} = {made}{view}{'.requires_grad_()' * (name in case.leaves())}")
    return lines


def literal(values: Values, dtype: DType) -> str:
    text = repr(values.tolist()) if values.size else f"np.zeros({values.shape})"
    for period in (1, 7):
        run = values.ravel()[:period]
        if values.size > 16 and np.resize(run, values.shape).tobytes() == values.tobytes():
            text = f"np.resize({run.tolist()}, {values.shape})"
            break
    return f"torch.tensor({text}, dtype={dtype})"


def _backward(case: Case) -> list[str]:
    kept = "outputs = [y for y in {} if getattr(y, 'requires_grad', False)]"
    given = f"[y.new_tensor(np.resize({list(WEIGHTS)}, y.shape)) for y in outputs]"
    lines = [kept.format("(result if isinstance(result, (tuple, list)) else [result])")]
    if case.order == 2:
        leaves, options = ", ".join(case.leaves()), "create_graph=True, allow_unused=True"
        lines.append(f"first = torch.autograd.grad(outputs, [{leaves}], {given}, {options})")
        lines.append(kept.format("first"))
    return [*lines, f"torch.autograd.backward(outputs, {given})"]


def _check(found: Departure) -> list[str]:
    if found.position is None:
        comments = [f"# expected: {found.expected}", f"# actual:   {found.actual}"]
        shown = [f"print({found.label})"] if found.label else []
        return shown + [line.replace("\n", " ") for line in comments]
    index = "".join(f"[{i}]" for i in found.position)
    others = f"; {found.wrong - 1} more are wrong" if found.wrong > 1 else ""
    return [
        f"actual = {found.label}.tolist(){index}  # was {found.actual!r}{others}",
        f"expected = {found.expected!r}",
        f"assert {_condition(found.expected, found.allowed)}, (actual, expected)",
    ]


def _condition(expected: Any, allowed: float) -> str:
    if allowed and expected != 0 and math.isfinite(expected):
        return f"abs(actual - expected) <= {allowed:.2g}"
    return "repr(actual) == repr(expected)"  # which tells -0.0 from 0.0, and lets nan match
