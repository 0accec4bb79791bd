"""Writing the script that reproduces a difference."""

import functools
import importlib
import itertools
import math
import os
import tempfile
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch.base.memory_format import MemoryFormat
from reftorch.compute.backend import Backend, HostArray
from reftorch.compute.formula import Formula
from reftorch.core.tensor import Tensor
from reftorch.diagnostics.checking.shadow.case import Case, Operand, Stream, TheDevice
from reftorch.diagnostics.checking.shadow.tolerance import Difference

_SCRIPT = '''\
"""One call on a device and on NumPy. The exit status is 1 while they differ."""

import operator
import os
import sys
from pathlib import Path

import numpy as np

os.environ.update({settings!r})
{imports}
DEVICE = {device!r}
saved = np.load(Path(__file__).with_name("inputs.npz"))


def load(name, dtype, device):
    return torch.from_numpy(saved[name].copy()).to("cpu", dtype).to(device)


def tensors_in(value):
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def run(device):
    torch.set_default_device(device)
{body}
    not_in_numpy = (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2)
    return (outcome.float() if outcome.dtype in not_in_numpy else outcome).numpy()


got, expected = run(DEVICE), run("cpu")
print(f"{label} on {{DEVICE}}:\\n{{got}}\\non NumPy:\\n{{expected}}")
if got.shape != expected.shape:
    sys.exit(f"The shapes differ: {{got.shape}} and {{expected.shape}}")
wrong = (got != expected) & ((got == got) | (expected == expected))  # NaN matches NaN
if got.dtype.kind in "fc":
    with np.errstate(all="ignore"):
        wrong &= ~(np.abs(got - expected) <= saved["allowed"])
if wrong.any():
    sys.exit(f"{{wrong.sum()}} of {{wrong.size}} elements differ")
print("They agree.")
'''

_SETTINGS = ("REFTORCH_BACKEND", "REFTORCH_RNG", "REFTORCH_MATMUL")
_NAMESPACES = ("", ".nn.functional", ".linalg", ".fft", ".special")
_PYTHON_OPERATORS = {
    **{"true_divide": "truediv", "divide": "truediv", "floor_divide": "floordiv"},
    **{"remainder": "mod", "bitwise_and": "and_", "bitwise_or": "or_", "bitwise_xor": "xor"},
    **{"bitwise_left_shift": "lshift", "bitwise_right_shift": "rshift"},
}


def write_script(case: Case, backend: Backend, difference: Difference) -> Path:
    """Save the script and its inputs in a new folder, and return the script's path."""
    writer = _Writer(case)
    body = writer.body(difference.position)
    source = _SCRIPT.format(
        settings={key: os.environ[key] for key in _SETTINGS if key in os.environ},
        imports="".join(f"import {module}\n" for module in sorted(writer.imports)),
        device=str(backend),
        body=textwrap.indent("\n".join(body), "    "),
        label=difference.label,
    )
    folder = _new_folder()
    writer.arrays["allowed"] = difference.allowed
    np.savez_compressed(folder / "inputs.npz", **writer.arrays)
    script = folder / "reproduce.py"
    script.write_text(source, encoding="utf-8")
    return script


def _new_folder() -> Path:
    for number in itertools.count(1):
        folder = Path.cwd() / f"shadow-{number}"
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        except OSError:
            break
        return folder
    return Path(tempfile.mkdtemp(prefix="shadow-"))  # the working folder can't be written to


class _Writer:
    """Spells out what `replay` does, and gathers the arrays and modules that this needs."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.arrays: dict[str, Any] = {}
        self.imports = {"reftorch as torch"}

    def body(self, position: int) -> list[str]:
        case = self.case
        lines = [f"torch.set_default_dtype(torch.{case.default_dtype.name})"]
        for n, (cells, dtype, is_on_cpu) in enumerate(case.memories):
            self.arrays[f"memory{n}"] = cells.astype("float32") if dtype in dtypes.HALVES else cells
            device = '"cpu"' if is_on_cpu else "device"
            lines.append(f'memory{n} = load("memory{n}", torch.{dtype.name}, {device})')
        for n, operand in enumerate(case.operands):
            needs = ".requires_grad_()" if case.seeds and operand.requires_grad else ""
            lines.append(f"x{n} = {_view(operand)}{needs}")
            if case.seeds and operand.is_written:
                lines.append(f"written{n} = x{n}.clone()")
        if case.random_state is not None:
            lines.append(f"torch.set_rng_state({self._state(case.random_state)})")
        return [*lines, *self._call(), *self._outcome(position)]

    def _call(self) -> list[str]:
        call, half = self.case.call, self.case.autocast
        words = [self._spelled(value) for value in call.args]
        words += [f"{name}={self._spelled(value)}" for name, value in call.kwargs.items()]
        line = f"result = {self._function(call.function, call.name)}({', '.join(words)})"
        if half is None:
            return [line]
        return [
            f"with torch.autocast(torch.device(device).type, torch.{half.name}):",
            f"    {line}",
        ]

    def _outcome(self, position: int) -> list[str]:
        operands, seeds = list(enumerate(self.case.operands)), self.case.seeds
        if not seeds:
            names = ", ".join(f"x{n}" for n, _ in operands)
            return [f"outcome = tensors_in([result, {names}])[{position}].detach().cpu()"]
        lines = ["outputs = tensors_in(result)"]
        if written := ", ".join(f"written{n}" for n, each in operands if each.is_written):
            lines.append(f"outputs += [x for x in [{written}] if all(x is not y for y in outputs)]")
        leaves = ", ".join(f"x{n}" for n, each in operands if each.requires_grad)
        return [
            *lines,
            f"roots = [{', '.join(f'outputs[{n}]' for n in seeds)}]",
            f"seeds = [{', '.join(map(_view, seeds.values()))}]",
            f"grads = torch.autograd.grad(roots, [{leaves}], seeds, materialize_grads=True)",
            f"outcome = grads[{position}].cpu()",
        ]

    def _function(self, function: Callable[..., Any], name: str) -> str:
        if public := _public_names().get(id(function)):
            return public
        module = function.__module__
        is_reflected = module.endswith("python_operators")  # as in `2 - x`
        if not is_reflected:
            return self._imported(module, function.__name__)
        return f"operator.{_PYTHON_OPERATORS.get(name, name)}"

    def _imported(self, module: str, name: str) -> str:
        self.imports.add(module)
        return f"{module}.{name}"

    def _spelled(self, value: Any) -> str:
        if isinstance(value, Operand):
            stem = "written" if self.case.seeds and value.is_written else "x"
            return f"{stem}{self.case.operands.index(value)}"
        if isinstance(value, Stream):
            return f"torch.Generator().set_state({self._state(value.state)})"
        if isinstance(value, TheDevice):
            return "device"
        if isinstance(value, list):
            return f"[{', '.join(map(self._spelled, value))}]"
        if isinstance(value, tuple):
            return f"({''.join(f'{self._spelled(item)}, ' for item in value).rstrip()})"
        if isinstance(value, Formula):
            return self._imported(value.function.__module__, value.name)
        if isinstance(value, np.ndarray):
            return f'saved["{self._kept(value)}"]'
        return _literal(value.item() if isinstance(value, np.generic) else value)

    def _state(self, state: Tensor) -> str:
        return f'load("{self._kept(state.numpy())}", torch.uint8, "cpu")'

    def _kept(self, array: HostArray) -> str:
        name = f"array{len(self.arrays)}"
        self.arrays[name] = array
        return name


def _view(operand: Operand) -> str:
    shape, strides, offset = operand.layout
    return f"memory{operand.memory}.as_strided({tuple(shape)}, {strides}, {offset}).detach()"


def _literal(value: object) -> str:
    if isinstance(value, (DType, MemoryFormat)):
        return str(value)
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        return f"{type(value).__name__}({str(value)!r})"
    return repr(value)


@functools.cache
def _public_names() -> dict[int, str]:
    """What a script calls each public function, by its id."""
    names = {id(member): f"torch.Tensor.{name}" for name, member in vars(Tensor).items()}
    for path in reversed(_NAMESPACES):
        for name, member in vars(importlib.import_module(f"reftorch{path}")).items():
            if getattr(member, "__name__", None) == name and not name.startswith("_"):
                names[id(member)] = f"torch{path}.{name}"
    return names
