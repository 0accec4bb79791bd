"""The table of samples, which the other files here fill in.

Names are those of `reftorch` or of Tensor's methods; `F.name` is in nn.functional.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch_conformance.case import Data
from reftorch_conformance.operators import Sample
from reftorch_conformance.tolerances import Tolerance


class Entry(NamedTuple):
    tolerance: Tolerance
    samples: tuple[Sample, ...] = ()  # with none, arguments come from the signature
    elementwise: bool = False
    widens: bool = True
    random: bool = False
    order: int = 1
    only: tuple[DType, ...] = dtypes.ALL
    code: str = ""  # a template for `case_of`, where it isn't a plain call


TABLE: dict[str, Entry] = {}


def declare(names: str, tolerance: Tolerance, *samples: Sample, **options: Any) -> None:
    TABLE.update(dict.fromkeys(names.split(), Entry(tolerance, samples, **options)))


def constant(x: Data) -> Data:
    return replace(x, constant=True)


def distinct(x: Data) -> Data:
    """`x`, in a layout in which each element has a cell of its own."""
    return replace(x, layout="contiguous") if x.layout == "expanded" else x
