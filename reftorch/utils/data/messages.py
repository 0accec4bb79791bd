"""What the main process and a worker send each other."""

import enum
import io
import pickle
import traceback
from typing import Any

from reftorch.base import errors
from reftorch.core.record import history
from reftorch.core.tensor import Tensor, alias
from reftorch.operators.copying import own_attributes

STOP = b""  # no pickle is empty, so this can't be mistaken for one


class Kind(enum.Enum):
    # To a worker
    START_EPOCH = enum.auto()
    KEY = enum.auto()
    # From a worker: one answer to each key
    BATCH = enum.auto()
    ERROR = enum.auto()
    END_OF_STREAM = enum.auto()


def pack(kind: Kind, content: Any = None) -> bytes:
    file = io.BytesIO()
    _Pickler(file, pickle.HIGHEST_PROTOCOL).dump((kind, content))
    return file.getvalue()


def unpack(message: bytes) -> tuple[Kind, Any]:
    kind, content = pickle.loads(message)
    return kind, content


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return NotImplemented
        if history(value) is not None:
            problem = "a tensor's history cannot follow it from one process to another"
            raise errors.runtime("DataLoader", problem, "detach() it, or use num_workers=0")
        if value._storage.size() <= value.numel():
            return NotImplemented
        # A pickle holds the whole storage, which for a row of a dataset is the whole dataset.
        compact = alias(value.detach().clone(), cls=type(value))
        compact.requires_grad = value.requires_grad
        vars(compact).update(own_attributes(value))
        return compact.__reduce_ex__(pickle.HIGHEST_PROTOCOL)


class _Text(str):
    """A KeyError shows the repr of its message, which would put a traceback on one line."""

    def __repr__(self) -> str:
        return str(self)


def pack_error(error: Exception, worker: int) -> bytes:
    """An error of the same class, with the traceback in its message since that can't be pickled."""
    trace = "".join(traceback.format_exception(error)).rstrip()
    text = _Text(f"{type(error).__name__} in DataLoader worker process {worker}:\n{trace}")
    try:
        message = pack(Kind.ERROR, type(error)(text))
        unpack(message)
    except Exception:  # the class wants other arguments, or has no name to be found under
        return pack(Kind.ERROR, RuntimeError(text))
    return message
