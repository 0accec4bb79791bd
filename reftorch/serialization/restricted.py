"""`weights_only=True`: a pickle may build tensors, plain data and what the user has listed."""

import codecs
import io
from collections import Counter, OrderedDict
from typing import Any

from reftorch.base import errors
from reftorch.base.shapes import Size
from reftorch.base.version import TorchVersion
from reftorch.core.device import PYTORCH_TYPES, Device
from reftorch.core.tensor import Tensor
from reftorch.nn.parameter import Parameter
from reftorch.serialization import names, rebuilding
from reftorch.serialization.files import Source
from reftorch.serialization.pickle_vm import Machine, checked_key
from reftorch.serialization.safe_globals import by_path
from reftorch.serialization.storages import Storages
from reftorch.serialization.survey import Survey

_PYTHONS = {
    "collections.OrderedDict": OrderedDict,
    "collections.Counter": Counter,
    "builtins.set": set,
    "builtins.complex": complex,
    "builtins.bytes": bytes,
    "builtins.bytearray": bytearray,
    "_codecs.encode": codecs.encode,  # how protocol 2 spells bytes
}


def _is_plain_call(function: Any, args: tuple[Any, ...]) -> bool:
    """Whether pickle itself would write this call. Others, such as `bytearray(10**12)`, do harm."""
    match args:
        case ():
            return function in (OrderedDict, Counter, set, bytes, bytearray)
        case (list(items),) if function is OrderedDict:  # Python 2's way
            return all(type(item) is list and checked_key(tuple(item[:1])) for item in items)
        case (list(items),) if function is set:
            return all(checked_key((item,)) for item in items)
        case (tuple(sizes),) if function is Size:
            return all(type(size) is int for size in sizes)
        case (dict(),):
            return function is Counter
        case (bytes(),):
            return function is bytearray
        case (str(), "latin1" | "latin-1"):
            return function in (codecs.encode, bytearray)
        case (float(), float()):
            return function is complex
        case (str(name),) | (str(name), int()) if function is Device:
            return name in PYTORCH_TYPES  # the name of a backend can be that of any module
        case (str(),):
            return function is TorchVersion
        case (Tensor(), bool()):
            return function is Parameter
    return False


def look_up(module: str, name: str, allowed: dict[str, Any]) -> Any:
    """What a path leads to, or None if that is not allowed. Nothing is imported on its say-so."""
    path = f"{module}.{name}"
    for table in (allowed, names.BASICS, _PYTHONS):
        if path in table:
            return table[path]
    if names.is_pytorchs(module):
        value = names.find(module, name)
        if any(value is other for other in allowed.values()):
            return value
    return None


def unlisted(pickled: bytes) -> list[str]:
    """All the paths in a pickle that a restricted load would refuse."""
    survey, allowed = Survey(), by_path()
    survey.run(Source(io.BytesIO(pickled)))
    return [".".join(path) for path in survey.paths if look_up(*path, allowed) is None]


def _refusal(paths: list[str]) -> Exception:
    hints = [
        "if you trust the file, pass weights_only=False, which lets it run any code",
        "or allow just these: `with torch.serialization.safe_globals([...]):`",
    ]
    if any(path.startswith("torch.nn.modules.") for path in paths):
        hints.append("it holds a whole model; saving model.state_dict() instead avoids all this")
    shown = ", ".join(repr(path[:200]) for path in paths[:50])
    return errors.checkpoint(f"names {shown}, which weights_only=True does not allow", *hints)


class Restricted(Machine):
    def __init__(self, pickled: bytes, storages: Storages, **decoding: str) -> None:
        super().__init__(**decoding)
        self._pickled, self._storages = pickled, storages
        self._allowed = by_path()
        self._allowed_ids = {id(value) for value in self._allowed.values()}
        self._instances: dict[int, Any] = {}  # what listed classes and functions have returned

    def load(self) -> Any:
        return self.run(Source(io.BytesIO(self._pickled)))

    def find(self, module: str, name: str) -> Any:
        value = look_up(module, name, self._allowed)
        if value is None:
            raise _refusal(unlisted(self._pickled))
        return value

    def call(self, function: Any, args: tuple[Any, ...]) -> Any:
        if id(function) in self._allowed_ids:
            return self._note(function(*args))
        is_rebuilder = any(function is known for known in rebuilding.FUNCTIONS)
        if is_rebuilder or (callable(function) and _is_plain_call(function, args)):
            return function(*args)
        raise errors.damaged("its pickle makes a call that a restricted load doesn't allow")

    def create(self, cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if id(cls) in self._allowed_ids:
            return self._note(cls.__new__(cls, *args, **kwargs))
        if kwargs:
            raise errors.damaged("its pickle passes keywords to a class that is not listed")
        return self.call(cls, args)

    def _note(self, instance: Any) -> Any:
        self._instances[id(instance)] = instance
        return instance

    def set_state(self, target: Any, state: Any) -> None:
        if type(target) is OrderedDict:  # a state dict's `_metadata`
            rebuilding.set_attributes(target, state, OrderedDict)
        elif id(target) not in self._instances or isinstance(target, type):
            raise errors.damaged(f"its pickle alters a {type(target).__name__}")
        elif hasattr(target, "__setstate__"):
            target.__setstate__(state)
        else:
            attributes, slots = state if isinstance(state, tuple) else (state, {})
            if attributes:
                vars(target).update(attributes)
            for name, value in slots.items():
                setattr(target, name, value)

    def container(self, target: Any) -> Any:
        if type(target) in (list, dict, set, OrderedDict, Counter) or id(target) in self._instances:
            return target
        raise errors.damaged(f"its pickle adds items to a {type(target).__name__}")

    def load_persistent(self, fields: Any) -> Any:
        return self._storages.load(fields)
