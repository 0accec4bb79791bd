"""`__version__`, which is that of the PyTorch whose behaviour reftorch has."""

import operator
import re
from collections.abc import Callable
from typing import Any

_VERSION = re.compile(r"v?(\d+(?:\.\d+)*)[._-]?(dev|a|b|rc|post)?\.?(\d*)(?:\+.*)?")
_STAGES = ("dev", "a", "b", "rc", None, "post")

Key = tuple[list[int], int, int]


def _key(version: object) -> Key | None:
    """What a version sorts by: its numbers, then its stage, as in "2.13.0rc1"."""
    text = ".".join(map(str, version)) if isinstance(version, (tuple, list)) else str(version)
    match = _VERSION.fullmatch(text.strip().lower())
    if match is None:
        return None
    numbers = [int(part) for part in match[1].split(".")]
    while numbers and numbers[-1] == 0:  # 2.13 is 2.13.0
        numbers.pop()
    return numbers, _STAGES.index(match[2]), int(match[3] or 0)


class TorchVersion(str):
    """Text that compares as a version, with text or a tuple: "2.13.0" comes after "2.8"."""

    __slots__ = ()

    def _is(self, relation: Callable[[Any, Any], bool], other: object) -> bool:
        ours, theirs = _key(self), _key(other)
        if ours is None or theirs is None:
            return relation(str(self), other)
        return relation(ours, theirs)

    def __eq__(self, other: object) -> bool:
        return self._is(operator.eq, other)

    def __ne__(self, other: object) -> bool:
        return self._is(operator.ne, other)

    def __lt__(self, other: object) -> bool:
        return self._is(operator.lt, other)

    def __le__(self, other: object) -> bool:
        return self._is(operator.le, other)

    def __gt__(self, other: object) -> bool:
        return self._is(operator.gt, other)

    def __ge__(self, other: object) -> bool:
        return self._is(operator.ge, other)

    __hash__ = str.__hash__


__version__ = TorchVersion("2.13.0")
