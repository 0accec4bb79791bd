"""The named tuples that operators such as `max` and `sort` return."""

import collections
from typing import Any


def _describe(self: Any) -> str:
    lines = ",\n".join(f"{field}={part!r}" for field, part in zip(self._fields, self))
    return f"torch.return_types.{type(self).__name__}(\n{lines})"


def _result_type(operator: str, fields: str = "values indices") -> Any:
    result_type: Any = collections.namedtuple(operator, fields)  # type: ignore[misc]
    result_type.__repr__ = _describe
    return result_type


max = _result_type("max")
min = _result_type("min")
sort = _result_type("sort")
topk = _result_type("topk")
aminmax = _result_type("aminmax", "min max")
