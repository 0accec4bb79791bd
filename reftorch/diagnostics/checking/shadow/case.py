"""A call, with copies of all that it depends on, so that it can be made again on any device."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from reftorch.amp.autocast_mode import Settings, current_settings, using
from reftorch.autograd.gradients import grad
from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch.base.layout import Layout
from reftorch.base.memory_format import MemoryFormat
from reftorch.compute import selection
from reftorch.compute.backend import Backend, HostArray
from reftorch.compute.formula import Formula
from reftorch.core.creation import from_host
from reftorch.core.device import Device, device_of
from reftorch.core.generator import Generator, default_generator
from reftorch.core.grad_mode import GradMode
from reftorch.core.modes import Call
from reftorch.core.storage import Storage
from reftorch.core.tensor import Tensor, alias
from reftorch.diagnostics.checking.reading import cells, is_among, operands_of, tensors_in, values

_PLAIN = (int, float, complex, str, range, np.number, np.bool_, DType, MemoryFormat, Formula)


class CannotRepeat(Exception):
    """The call has an argument, such as a function, that can't safely be used twice."""


class Memory(NamedTuple):
    """The cells of one storage that a call's operands span."""

    cells: HostArray
    dtype: DType
    is_on_cpu: bool


@dataclass(eq=False)
class Operand:
    """Stands for a tensor. Operands that shared memory will share it again."""

    memory: int
    layout: Layout
    requires_grad: bool
    is_written: bool = False


class Stream(NamedTuple):
    """Stands for a generator."""

    state: Tensor


class TheDevice:
    """Stands for a device argument."""


class Outcome(NamedTuple):
    label: str
    dtype: DType
    values: HostArray


@dataclass
class Case:
    call: Call  # with stand-ins among its arguments
    memories: list[Memory]
    operands: list[Operand]
    default_dtype: DType
    autocast: DType | None
    random_state: Tensor | None  # None if it drew nothing from the default stream
    # For a backward pass: the gradient that reached each output, by the output's position.
    seeds: dict[int, Operand] = field(default_factory=dict)


def distinct(tensors: Sequence[Tensor]) -> list[Tensor]:
    return list({id(tensor): tensor for tensor in tensors}.values())


def capture(call: Call) -> Case:
    """The call as it stands now, before it is made."""
    tensors, memories = distinct(operands_of(call)), list[Memory]()
    operands = copied(tensors, memories)
    standing_for = {id(tensor): operand for tensor, operand in zip(tensors, operands)}

    def frozen(value: Any, names_device: bool = False) -> Any:
        if isinstance(value, Tensor):
            return standing_for[id(value)]
        if isinstance(value, Device) or (names_device and type(value) in (str, int)):
            return TheDevice()
        if isinstance(value, (list, tuple)):
            return (list if isinstance(value, list) else tuple)(map(frozen, value))
        if isinstance(value, slice):
            ends = value.start, value.stop, value.step
            return slice(*[int(end) if isinstance(end, Tensor) else end for end in ends])
        if isinstance(value, Generator):
            return Stream(value.get_state())
        if isinstance(value, np.ndarray):
            return value.copy()
        if value is None or value is Ellipsis or isinstance(value, _PLAIN):
            return value
        raise CannotRepeat

    args = [frozen(value, call.name == "to") for value in call.args]
    kwargs = {name: frozen(value, name == "device") for name, value in call.kwargs.items()}
    settings = current_settings()
    halves = [settings.dtypes[x.device.type] for x in tensors if x.device.type in settings.enabled]
    return Case(
        call._replace(args=args, kwargs=kwargs),
        memories,
        operands,
        dtypes.get_default_dtype(),
        halves[0] if halves else None,
        default_generator.get_state(),
    )


def copied(tensors: Sequence[Tensor], memories: list[Memory]) -> list[Operand]:
    """A stand-in for each tensor. Their cells are added to `memories`."""
    places: dict[tuple[Storage, DType], tuple[int, int]] = {}
    operands = []
    for tensor in tensors:
        storage, layout = tensor._storage, tensor._layout
        key = storage, tensor.dtype  # a uint16 view has the very storage of its int16 base
        if key not in places:
            layouts = [x._layout for x in tensors if x._storage is storage and x.numel()]
            start = min((each.offset for each in layouts), default=0)
            end = max((each.end for each in layouts), default=0)
            run = cells(storage, tensor.dtype, start, end)
            places[key] = len(memories), start
            memories.append(Memory(run, tensor.dtype, tensor._backend is selection.host()))
        memory, start = places[key]
        offset = layout.offset - start if tensor.numel() else 0
        operands.append(Operand(memory, layout._replace(offset=offset), tensor.requires_grad))
    return operands


def outputs(result: object, written: Sequence[Tensor]) -> list[Tensor]:
    """All that a call made: its results, and then whatever else it wrote to."""
    results = tensors_in(result)
    return results + [tensor for tensor in written if not is_among(tensor, results)]


def outcomes(result: object, operands: Sequence[Tensor]) -> list[Outcome]:
    """A call's results, and its operands as it left them."""
    named = [(f"result {n}", x) for n, x in enumerate(tensors_in(result))]
    named += [(f"operand {n} afterwards", x) for n, x in enumerate(operands)]
    return [Outcome(label, x.dtype, values(x)) for label, x in named]


def replay(case: Case, backend: Backend) -> list[Outcome]:
    """Make the call again from its copies. With seeds, the outcomes are its gradients."""
    memories = [_uploaded(memory, backend) for memory in case.memories]
    leaves = [alias(memories[operand.memory], operand.layout) for operand in case.operands]
    with _as_it_was(case, backend):
        tensors = {}
        for operand, leaf in zip(case.operands, leaves):
            leaf._requires_grad = bool(case.seeds) and operand.requires_grad
            tensors[operand] = leaf.clone() if case.seeds and operand.is_written else leaf
        args = _thawed(case.call.args, tensors, backend)
        kwargs = {key: _thawed(x, tensors, backend) for key, x in case.call.kwargs.items()}
        with using(_autocast_settings(case, backend)):
            result = case.call.function(*args, **kwargs)
        if not case.seeds:
            return outcomes(result, leaves)
        made = outputs(result, [x for operand, x in tensors.items() if operand.is_written])
        seeds = [alias(memories[seed.memory], seed.layout) for seed in case.seeds.values()]
        wanted = {n: leaf for n, leaf in enumerate(leaves) if leaf._requires_grad}
        roots = [made[position] for position in case.seeds]
        grads = grad(roots, list(wanted.values()), seeds, materialize_grads=True)
    return [Outcome(f"gradient of operand {n}", g.dtype, values(g)) for n, g in zip(wanted, grads)]


def _uploaded(memory: Memory, backend: Backend) -> Tensor:
    backend = selection.host() if memory.is_on_cpu else backend
    return from_host(memory.cells, memory.dtype, backend)


def _thawed(value: Any, tensors: dict[Operand, Tensor], backend: Backend) -> Any:
    if isinstance(value, Operand):
        return tensors[value]
    if isinstance(value, Stream):
        return Generator().set_state(value.state)
    if isinstance(value, TheDevice):
        return device_of(backend)
    if isinstance(value, (list, tuple)):
        return type(value)(_thawed(item, tensors, backend) for item in value)
    return value


def _autocast_settings(case: Case, backend: Backend) -> Settings:
    if case.autocast is None:
        return Settings()
    kind = backend.device_type
    return Settings(frozenset([kind]), {kind: case.autocast}, cache_enabled=False)


@contextlib.contextmanager
def _as_it_was(case: Case, backend: Backend) -> Iterator[None]:
    """The conditions of the call. The program can't tell afterwards that anything ran."""
    with contextlib.ExitStack() as undo, device_of(backend), GradMode(bool(case.seeds)):
        undo.enter_context(using(Settings()))
        undo.callback(dtypes.set_default_dtype, dtypes.get_default_dtype())
        dtypes.set_default_dtype(case.default_dtype)
        if case.random_state is not None:
            undo.callback(default_generator.set_state, default_generator.get_state())
            default_generator.set_state(case.random_state)
        # catch_warnings would make Python forget which warnings it has already shown.
        undo.callback(setattr, warnings, "showwarning", warnings.showwarning)
        warnings.showwarning = lambda *args, **kwargs: None
        yield
