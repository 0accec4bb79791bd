"""How far a float may lie from the exact answer, in `steps` of about one ULP.

Integers and bools must be exact. For a float:

    allowed = steps * eps * (|exact| + terms) + stores * eps16 * (|exact| + terms)

`eps` belongs to the dtype that does the arithmetic, which for the 16-bit floats is float32, and
`eps16` is their own. `terms` is zero unless the operator subtracts: digits that cancel are lost
in any implementation, so there the error is measured against the size of what went in.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch_conformance.values import Values


class Tolerance(NamedTuple):
    name: str
    steps: float
    reason: str
    terms: Literal["none", "element", "tensor"] = "none"
    stores: float = 0.5  # half a step for each time that a value is rounded to 16 bits
    signed_zero: bool = False  # whether 0 and -0 are told apart
    # When the cpu's answer in the same dtype is accepted too. A step on the way may leave the
    # dtype's "range", as it does in PyTorch and not in float64.
    same_dtype: Literal["never", "range", "always"] = "never"
    serial: bool = False  # whether terms may be added one after another, so that errors grow


EXACT = Tolerance("exact", 0, "moves values, or IEEE 754 fixes each bit", signed_zero=True)
CHOICE = Tolerance("choice", 0, "picks one of its inputs; between 0 and -0, either will do")
QUOTIENT = Tolerance("quotient", 2.5, "OpenCL allows 2.5 to 3 ulp for these", signed_zero=True)
ELEMENTARY = Tolerance("elementary", 6, "one call to a maths library", signed_zero=True)
SMOOTH = Tolerance("smooth", 12, "a few such calls, and nothing cancels", same_dtype="range")
STEPPED = Tolerance("stepped", 2.5, "one rounding can tip it a whole step", same_dtype="always")
POINTWISE = Tolerance("pointwise", 12, "any formula of one element", "element", 2, False, "range")
SUM = Tolerance("sum", 16, "PyTorch adds in a tree, and stores once", "tensor")
SERIAL = Tolerance("serial", 16, "terms add up in any order, even in a row", "tensor", serial=True)
COMPOUND = Tolerance("compound", 32, "several kernels", "tensor", 3, False, "range", serial=True)

ALL = (EXACT, CHOICE, QUOTIENT, ELEMENTARY, SMOOTH, STEPPED, POINTWISE, SUM, SERIAL, COMPOUND)

SHORT = 256  # terms


def for_length(tolerance: Tolerance, terms: int) -> Tolerance:
    """The rounding errors of a running sum pile up as a random walk does."""
    if not tolerance.serial or terms <= SHORT:
        return tolerance
    return tolerance._replace(steps=tolerance.steps * math.sqrt(terms / SHORT))


def of_gradient(tolerance: Tolerance, elementwise: bool) -> Tolerance:
    """Derivatives subtract, as in 1 - tanh², and add up over broadcast dimensions."""
    rule = COMPOUND._replace(terms="element" if elementwise else "tensor")
    return rule._replace(same_dtype="always") if tolerance is STEPPED else rule


@np.errstate(all="ignore")
def allowed(tolerance: Tolerance, exact: Values, terms: Values | float, dtype: DType) -> Values:
    size = np.where(np.isfinite(exact), np.abs(exact), 0.0)
    if not tolerance.steps:
        return np.zeros_like(size)
    own, working = dtypes.finfo(dtype), dtypes.finfo(dtype.computed_in)
    # Below the smallest normal number, floats are evenly spaced.
    room = tolerance.steps * working.eps * np.maximum(size + terms, working.tiny)
    if dtype in dtypes.HALVES:
        stored = size + terms if tolerance.stores > 0.5 else size
        room = room + tolerance.stores * own.eps * np.maximum(stored, own.tiny)
    return np.asarray(np.minimum(room, own.max))
