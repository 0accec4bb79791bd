"""The named tuples that operators such as `max` and `sort` return."""

import collections
from typing import Any


def _describe(self: Any) -> str:
    lines = ",\n".join(f"{field}={part!r}" for field, part in zip(self._fields, self))
    return f"torch.return_types.{type(self).__name__}(\n{lines})"


def result_type_of(operator: str, fields: str = "values indices") -> Any:
    plain = collections.namedtuple(operator, fields)  # type: ignore[misc]
    return type(operator, (plain,), {"__repr__": _describe, "__slots__": ()})


max = result_type_of("max")
min = result_type_of("min")
sort = result_type_of("sort")
topk = result_type_of("topk")
aminmax = result_type_of("aminmax", "min max")
cummax = result_type_of("cummax")
cummin = result_type_of("cummin")
kthvalue = result_type_of("kthvalue")
median = result_type_of("median")
mode = result_type_of("mode")
