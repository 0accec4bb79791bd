"""Containers that register their modules and parameters, which plain lists and dicts don't.

Subclasses give `update`, `keys` or `append` meanings of their own. So one method calls another
only where PyTorch's does.
"""

import itertools
import operator
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from reftorch.base import errors
from reftorch.base.frames import entry_point
from reftorch.core.tensor import Tensor
from reftorch.nn.modules.module import Module
from reftorch.nn.modules.printing import outline
from reftorch.nn.parameter import Parameter


def _position(container: Any, index: int) -> int:
    """`index` counted from the front."""
    index, length = operator.index(index), len(container)
    if not -length <= index < length:
        raise errors.index(type(container).__name__, f"index {index} is out of range")
    return index % length


def _pairs(given: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return dict(given.items() if hasattr(given, "items") else given)


class _ModuleSequence(Module):
    """Children in order, named by their positions."""

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return list(self._modules.values())[_position(self, index)]
        part = OrderedDict(list(self._modules.items())[index])
        return type(self)(part if isinstance(self, Sequential) else list(part.values()))

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(list(self._modules)[_position(self, index)], module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self._modules.values())
        del modules[index]
        _renumber(self, modules)

    def append(self, module: Module) -> Self:
        self.add_module(str(len(self)), module)
        return self

    @entry_point
    def extend(self, modules: Iterable[Module]) -> Self:
        for position, module in enumerate(list(modules), len(self)):
            self.add_module(str(position), module)
        return self

    __iadd__ = extend

    def insert(self, index: int, module: Module) -> Self:
        if not isinstance(module, Module):
            raise errors.wrong_type("insert", "module", "a Module", module)
        modules = list(self._modules.values())
        modules.insert(index, module)
        _renumber(self, modules)
        return self

    def pop(self, key: int | slice) -> Any:
        taken = self[key]
        del self[key]
        return taken


def _renumber(sequence: _ModuleSequence, modules: list[Module | None]) -> None:
    sequence._modules = {str(position): module for position, module in enumerate(modules)}


class Sequential(_ModuleSequence):
    """Modules that run one after another. An OrderedDict gives them names."""

    @entry_point
    def __init__(self, *args: Any) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], OrderedDict)
        named = args[0] if is_named else {str(position): x for position, x in enumerate(args)}
        for name, module in named.items():
            self.add_module(name, module)

    @entry_point
    def extend(self, modules: Iterable[Module]) -> Self:
        for module in list(modules):
            self.append(module)
        return self

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input

    def __add__(self, other: "Sequential") -> "Sequential":
        return Sequential(*self, *other)

    def __mul__(self, times: int) -> "Sequential":
        return Sequential(*list(self) * times)

    __rmul__ = __mul__


class ModuleList(_ModuleSequence):
    """A list of modules."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def __add__(self, other: Iterable[Module]) -> "ModuleList":
        return ModuleList([*self, *other])

    def __repr__(self) -> str:
        """Consecutive modules with the same repr are shown once, with their count."""
        children, first = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            label = f"{first}-{first + count - 1}" if count > 1 else str(first)
            children.append((label, f"{count} x {text}" if count > 1 else text))
            first += count
        return outline(self._get_name(), "", children)


class _Dictionary(Module):
    """The methods of a dict, written over `_entries` and a subclass's item access."""

    def __iter__(self) -> Iterator[str]:
        raise NotImplementedError

    def __getitem__(self, key: str) -> Any:
        raise NotImplementedError

    def __setitem__(self, key: str, value: Any) -> None:
        raise NotImplementedError

    def __delitem__(self, key: str) -> None:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(_keys(self))

    def __contains__(self, key: object) -> bool:
        return key in _keys(self)

    def keys(self) -> Any:
        return _keys(self).keys()

    def items(self) -> Any:
        return _entries(self).items()

    def values(self) -> Any:
        return _entries(self).values()

    def update(self, other: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        for key, value in _pairs(other).items():
            self[key] = value

    def pop(self, key: str) -> Any:
        value = self[key]
        del self[key]
        return value

    def clear(self) -> None:
        for key in list(_keys(self)):
            del self[key]


def _keys(dictionary: _Dictionary) -> Mapping[str, object]:
    return dictionary._keys if isinstance(dictionary, ParameterDict) else dictionary._modules


def _entries(dictionary: _Dictionary) -> Mapping[str, Any]:
    if isinstance(dictionary, ParameterDict):
        return {key: dictionary[key] for key in dictionary._keys}
    return dictionary._modules


class ModuleDict(_Dictionary):
    """A dictionary of modules, in the order in which they were added."""

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __getitem__(self, key: str) -> Any:
        return self._modules[key]

    def __setitem__(self, key: str, value: Module) -> None:
        self.add_module(key, value)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]


def _as_parameter(value: Any) -> Any:
    plain = isinstance(value, Tensor) and not isinstance(value, Parameter)
    return Parameter(value) if plain else value


def _described(items: Iterable[tuple[object, Any]], in_dict: bool) -> str:
    lines = []
    for key, value in items:
        text = f"Object of type: {type(value).__name__}"
        if isinstance(value, Tensor):
            kind = value.type() if in_dict else value.dtype
            text = f"Parameter containing: [{kind} of size {'x'.join(map(str, value.shape))}]"
        lines.append(f"  ({key}): {text}")
    return "\n".join(lines)


class ParameterList(Module):
    """A list in which tensors become parameters."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._size = 0
        if values is not None:
            self.extend(values)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, str(position)) for position in range(self._size))

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(list(self)[index])
        return getattr(self, str(_position(self, index)))

    def __setitem__(self, index: int, value: Any) -> None:
        setattr(self, str(_position(self, index)), _as_parameter(value))

    def append(self, value: Any) -> Self:
        setattr(self, str(self._size), _as_parameter(value))
        self._size += 1
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        if isinstance(values, Tensor):
            raise errors.wrong_type("ParameterList", "values", "a list of tensors", values)
        for value in list(values):
            self.append(value)
        return self

    __iadd__ = extend

    def extra_repr(self) -> str:
        return _described(enumerate(self), in_dict=False)


class ParameterDict(_Dictionary):
    """A dictionary in which tensors become parameters. A plain dict goes in sorted by key."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        if parameters is not None:
            self.update(parameters)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key)

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, key, _as_parameter(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self._keys else default

    def update(self, other: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        unordered = isinstance(other, Mapping) and not isinstance(other, OrderedDict)
        pairs = _pairs(other)
        super().update({key: pairs[key] for key in sorted(pairs)} if unordered else pairs)

    def extra_repr(self) -> str:
        return _described(self.items(), in_dict=True)
