"""Every error that reftorch raises is made here, with the class that PyTorch uses for it.

The functions return the exception, so that the `raise` stays visible where it happens.
`operator` is the name that the user called, and begins the message. `report.py` tells how the
message is then filled out.
"""

import pickle
from collections.abc import Callable, Sequence
from typing import TypeVar

from reftorch.base.report import Report

E = TypeVar("E", bound=Exception)


class OutOfMemoryError(RuntimeError):
    """A device could not allocate an array."""


class LinAlgError(RuntimeError):
    """A matrix is singular, or otherwise has no factorisation of the kind asked for."""


class BackendError(RuntimeError):
    """A backend cannot start, or was asked for something that it cannot do."""


class DistError(RuntimeError):
    """The ranks of a job could not work together."""


class DistBackendError(DistError):
    """Ranks disagree on an operation, or one of them never came to it."""


class CheckpointError(RuntimeError, pickle.UnpicklingError):
    """A file can't be loaded. PyTorch raises either base class, so this is both."""


def reported(cls: Callable[[], E], report: Report) -> E:
    error = cls()
    report.show_in(error)
    return error


def _maker(cls: Callable[[], E], kind: str) -> Callable[..., E]:
    def make(operator: str, problem: str, *hints: str) -> E:
        return reported(cls, Report(kind, f"{operator}: {problem}", hints=list(hints)))

    return make


shape = _maker(RuntimeError, "shape")  # sizes that don't fit together
dtype = _maker(RuntimeError, "dtype")  # dtypes that don't fit together, or don't fit the operator
device = _maker(RuntimeError, "device")
runtime = _maker(RuntimeError, "runtime")  # any other misuse for which PyTorch raises this class
index = _maker(IndexError, "index")  # an index or a dimension that doesn't exist
value = _maker(ValueError, "value")  # an argument of the right type whose value makes no sense
argument = _maker(TypeError, "argument")  # an argument of the wrong type
unsupported = _maker(NotImplementedError, "unsupported")  # a valid request that we can't honour
linalg = _maker(LinAlgError, "value")
key = _maker(KeyError, "key")
attribute = _maker(AttributeError, "attribute")
assertion = _maker(AssertionError, "assertion")


def autograd(problem: str, *hints: str, facts: Sequence[str] = ()) -> RuntimeError:
    """A request that would give no gradient, or a wrong one."""
    return reported(RuntimeError, Report("autograd", problem, list(facts), list(hints)))


def backend(name: str, cause: str, fix: str) -> BackendError:
    headline = f"backend {name!r} is not available: {cause}"
    return reported(BackendError, Report("backend", headline, [f"fix: {fix}"]))


def distributed(
    operator: str, problem: str, *hints: str, facts: Sequence[str] = ()
) -> DistBackendError:
    report = Report("distributed", f"{operator}: {problem}", list(facts), list(hints))
    return reported(DistBackendError, report)


def out_of_memory(device: str, size: int, in_use: int, limit: str = "") -> OutOfMemoryError:
    headline = f"{device}: out of memory: asked for {size:,} bytes, with {in_use:,} in use"
    hint = "use a smaller batch, or `with torch.no_grad():` where no gradient is needed"
    return reported(OutOfMemoryError, Report("memory", headline, [limit] if limit else [], [hint]))


def wrong_type(operator: str, name: str, expected: str, got: object) -> TypeError:
    problem = f"{name} must be {expected}, not {type(got).__name__}"
    if "Module" in expected:
        return argument(operator, problem, *_how_to_get_a_module(got))
    return argument(operator, problem, *_how_to_get_a_tensor(got) if "Tensor" in expected else ())


def _how_to_get_a_module(got: object) -> list[str]:
    if isinstance(got, type):
        return [f"{got.__name__} is a class: create the layer with {got.__name__}(...)"]
    if isinstance(got, (list, tuple)):
        return ["unpack the list, as in nn.Sequential(*layers)"]
    return ["use the layer of that name, such as nn.ReLU() for relu"] if callable(got) else []


def _how_to_get_a_tensor(got: object) -> list[str]:
    kinds = [kind.__name__ for kind in type(got).__mro__]
    if got is None:
        return ["None often comes from a function, such as forward, that has no `return`"]
    if "ndarray" in kinds:
        return ["convert it with torch.from_numpy(...)"]
    if "Module" in kinds:
        return [f"{kinds[0]}(...) only builds the layer; call that on a tensor: {kinds[0]}()(x)"]
    if "method" in kinds:
        return ["it is a method that was not called; add ()"]
    if isinstance(got, (tuple, list)) and got:
        if fields := getattr(got, "_fields", ()):
            return [f"pick one of its parts: {' or '.join(f'.{name}' for name in fields)}"]
        if "Tensor" in [kind.__name__ for kind in type(got[0]).__mro__]:
            hints = ["it holds tensors; pick one, or join them with torch.stack(...)"]
            if type(got) is tuple and len(got) == 2:
                hints.append("recurrent and attention layers return a pair: out, _ = layer(...)")
            return hints
        return ["convert it with torch.tensor(...)"]
    return []


def dtype_not_implemented(operator: str, got: object) -> NotImplementedError:
    headline = f"{operator}: not implemented for {got}"
    return reported(NotImplementedError, Report("dtype", headline))


def shell_dtype(operator: str, got: object) -> NotImplementedError:
    wider = ".float()" if "float" in str(got) else ".long()"
    hint = f"that dtype is for storing values; convert the tensor with {wider} first"
    report = Report("dtype", f"{operator}: not implemented for {got}", hints=[hint])
    return reported(NotImplementedError, report)


def dtype_not_on(device: str, got: object) -> NotImplementedError:
    return reported(NotImplementedError, Report("backend", f"{device}: not implemented for {got}"))


def not_broadcastable(operator: str, a: Sequence[int], b: Sequence[int], dim: int) -> RuntimeError:
    """`dim` counts from the end, as broadcasting does."""
    problem = f"shapes {tuple(a)} and {tuple(b)} cannot be broadcast"
    return shape(operator, f"{problem}: size {a[dim]} must match the size {b[dim]}, or be 1")


def dim_out_of_range(operator: str, dim: int, ndim: int) -> IndexError:
    return index(operator, f"Dimension out of range: got {dim}, expected {-ndim} to {ndim - 1}")


def out_of_bounds(position: int, dim: int, size: int) -> str:
    """Only the text, since PyTorch's class for it depends on the operator."""
    return f"index {position} is out of bounds for dimension {dim} with size {size}"


def mixed_devices(operator: str, a: object, b: object) -> RuntimeError:
    return device(operator, f"Expected all tensors to be on the same device, got {a} and {b}")


def overflow(operator: str, number: int, room: str = "64 bits") -> OverflowError:
    return _maker(OverflowError, "value")(operator, f"{number} does not fit into {room}")


def checkpoint(problem: str, *hints: str) -> CheckpointError:
    return _maker(CheckpointError, "checkpoint")("load", f"the file {problem}", *hints)


def damaged(evidence: str) -> CheckpointError:
    return checkpoint(f"is damaged: {evidence}")


def truncated() -> CheckpointError:
    hint = "a download, a copy or a save may have been cut short: compare it with the original"
    return checkpoint("is truncated, or its end is damaged", hint)


def empty_file() -> EOFError:
    hint = "if it is a buffer that was just written to, call seek(0) first"
    return _maker(EOFError, "checkpoint")("load", "the file is empty, or at its end", hint)
