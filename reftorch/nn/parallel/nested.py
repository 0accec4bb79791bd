"""The tensors in a model's arguments and results, which may lie in lists, tuples and dicts."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from reftorch.core.device import DeviceLike
from reftorch.core.tensor import Tensor


def moved(value: Any, device: DeviceLike) -> Any:
    if isinstance(value, Tensor):
        return value.to(device)
    if type(value) in (tuple, list):
        return type(value)(moved(item, device) for item in value)
    if type(value) is dict:
        return {key: moved(item, device) for key, item in value.items()}
    return value


def tensors_in(value: Any) -> Iterator[Tensor]:
    if dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (tuple, list, Mapping)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)
