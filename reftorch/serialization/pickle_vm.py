"""A pickle is a program for a stack machine. This one runs only its harmless instructions itself.

Those that name, call or alter an object are left to a subclass. Python's own unpickler can't be
confined so: it lets a file set the attributes of any class that it may name, and reserve any
amount of memory.
"""

import _compat_pickle
import abc
import pickletools
from collections.abc import Iterator
from typing import IO, Any, cast

from reftorch.base import errors
from reftorch.serialization.files import Source

_LITERALS = frozenset(
    """INT BININT BININT1 BININT2 LONG LONG1 LONG4 FLOAT BINFLOAT UNICODE BINUNICODE
    SHORT_BINUNICODE BINUNICODE8 BINBYTES SHORT_BINBYTES BINBYTES8 BYTEARRAY8""".split()  # noqa: SIM905
)
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_CONTAINERS = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
_LARGEST_KEY = 1000


class Machine(abc.ABC):
    def __init__(self, encoding: str = "utf-8", errors: str = "strict") -> None:
        self._decoding = encoding, errors
        self._stack: list[Any] = []
        self._outer_stacks: list[list[Any]] = []  # a MARK starts a new stack
        self._memo: dict[int, Any] = {}

    @abc.abstractmethod
    def find(self, module: str, name: str) -> Any: ...
    @abc.abstractmethod
    def call(self, function: Any, args: tuple[Any, ...]) -> Any: ...
    @abc.abstractmethod
    def create(self, cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...
    @abc.abstractmethod
    def set_state(self, target: Any, state: Any) -> None: ...
    @abc.abstractmethod
    def container(self, target: Any) -> Any:
        """What takes the items that the pickle adds to `target`."""

    @abc.abstractmethod
    def load_persistent(self, fields: Any) -> Any: ...

    def run(self, source: Source) -> Any:
        """The value of the pickle that comes next in `source`."""
        for name, argument in _instructions(source):
            if name == "BINPERSID" and self._stack:  # its errors may be a device's, or the user's
                self._stack[-1] = self.load_persistent(self._stack[-1])
                continue
            try:
                if name == "STOP":
                    return self._stack.pop()
                self._step(name, argument)
            except (errors.CheckpointError, errors.OutOfMemoryError, errors.BackendError):
                raise
            except Exception as error:
                cause = f"{type(error).__name__}: {str(error)[:200]}"
                raise errors.damaged(f"its pickle fails at {name}, with {cause}") from error

    def _step(self, name: str, argument: Any) -> None:
        stack = self._stack
        match name:
            case _ if name in _LITERALS:
                stack.append(argument)
            case "BINPUT" | "LONG_BINPUT" | "PUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET" | "GET":
                stack.append(self._memo[argument])
            case "MARK":
                self._outer_stacks.append(stack)
                self._stack = []
            case "APPEND" | "APPENDS":
                items = self._take(1) if name == "APPEND" else self._take_to_mark()
                self.container(self._stack[-1]).extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._take(2) if name == "SETITEM" else self._take_to_mark()
                target = self.container(self._stack[-1])
                for key, value in _pairs(items):
                    target[key] = value
            case "ADDITEMS":
                items = self._take_to_mark()
                self.container(self._stack[-1]).update(map(checked_key, items))
            case "BUILD":
                state = stack.pop()
                self.set_state(stack[-1], state)
            case "POP" | "POP_MARK":
                self._take(1) if name == "POP" and stack else self._take_to_mark()
            case "PROTO" | "FRAME":
                pass
            case _:
                value = self._make(name, argument)
                self._stack.append(value)

    def _make(self, name: str, argument: Any) -> Any:
        """The value of an instruction that leaves one on the stack."""
        match name:
            case _ if name in _CONSTANTS:
                return _CONSTANTS[name]
            case _ if name in _CONTAINERS:
                return _CONTAINERS[name]()
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._take(int(name[-1])))
            case "TUPLE":
                return tuple(self._take_to_mark())
            case "LIST":
                return self._take_to_mark()
            case "DICT":
                return dict(_pairs(self._take_to_mark()))
            case "FROZENSET":
                return frozenset(map(checked_key, self._take_to_mark()))
            case "STRING" | "BINSTRING" | "SHORT_BINSTRING":  # Python 2's, in no known encoding
                data = argument.encode("latin-1")
                return data if self._decoding[0] == "bytes" else data.decode(*self._decoding)
            case "GLOBAL":
                return self.find(*_modern(*argument.split(" ")))
            case "STACK_GLOBAL":
                return self.find(*self._take_typed(str, str))
            case "REDUCE":
                return self.call(*self._take_typed(object, tuple))
            case "OBJ":
                cls, *args = self._take_to_mark()
                return self.create(cls, tuple(args), {})
            case "NEWOBJ":
                cls, args = self._take_typed(object, tuple)
                return self.create(cls, tuple(args), {})
            case "NEWOBJ_EX":
                return self.create(*self._take_typed(object, tuple, dict))
        raise errors.damaged(f"its pickle has the instruction {name}, which checkpoints don't use")

    def _take(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _take_typed(self, *types: type) -> list[Any]:
        values = self._take(len(types))
        if not all(map(isinstance, values, types)):
            raise TypeError("an operand has the wrong type")
        return values

    def _take_to_mark(self) -> list[Any]:
        items, self._stack = self._stack, self._outer_stacks.pop()
        return items


def _instructions(source: Source) -> Iterator[tuple[str, Any]]:
    try:
        for opcode, argument, _ in pickletools.genops(cast(IO[bytes], source)):
            yield opcode.name, argument
    except ValueError as error:
        if source.tell() == source.size:
            raise errors.truncated() from error
        raise errors.damaged("its pickle can't be read") from error


def _modern(module: str, name: str) -> tuple[str, str]:
    """Protocol 2, which checkpoints use, spells paths as Python 2 did."""
    moved = _compat_pickle.IMPORT_MAPPING.get(module, module), name
    return _compat_pickle.NAME_MAPPING.get((module, name), moved)


def _pairs(items: list[Any]) -> Iterator[tuple[Any, Any]]:
    return zip(map(checked_key, items[::2]), items[1::2], strict=True)


def checked_key(key: Any) -> Any:
    """A few bytes can nest tuples so that hashing them never ends, or overflows the C stack."""
    waiting, seen = [key], 0
    while waiting:
        if isinstance(part := waiting.pop(), tuple):
            seen += len(part)
            if seen > _LARGEST_KEY:
                raise errors.damaged(f"a key has more than {_LARGEST_KEY} parts")
            waiting += part
    return key
