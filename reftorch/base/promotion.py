"""Type promotion: the dtype of the result, when the operands' dtypes differ.

Two ideas cover PyTorch's rules. A higher kind (bool < integer < float) always wins, at its own
width: int64 with float16 is float16. Within a kind, operands have a rank: a tensor with
dimensions outranks a 0-d tensor, which outranks a Python number. Only the top rank sets the width.
Complex numbers follow: their parts promote as floats do. Shell dtypes hardly promote at all.
"""

import enum
from collections.abc import Sequence

from reftorch.base import dtypes, errors
from reftorch.base.dtypes import DType
from reftorch.base.shapes import remembered

NUMBER, ZERO_DIM, DIMENSIONED = 0, 1, 2


def rank_of(shape: tuple[int, ...] | None) -> int:
    """A number has no shape."""
    return NUMBER if shape is None else DIMENSIONED if shape else ZERO_DIM


@remembered
def promote_types(type1: DType, type2: DType) -> DType:
    """The smallest dtype that both dtypes promote to."""
    if type1 is type2:
        return type1
    if type1.is_shell or type2.is_shell:
        return _promote_shell(type1, type2)
    if type1.is_complex or type2.is_complex:
        return promote_types(type1.to_real(), type2.to_real()).to_complex()
    if type1.kind != type2.kind:
        return type1 if type1.kind > type2.kind else type2
    if type1.itemsize != type2.itemsize:
        return type1 if type1.itemsize > type2.itemsize else type2
    # uint8 with int8, or float16 with bfloat16: neither holds the other's values.
    return dtypes.float32 if type1.is_floating_point else dtypes.int16


def _promote_shell(type1: DType, type2: DType) -> DType:
    """An unsigned integer may become an ordinary float. PyTorch refuses every other pair."""
    for unsigned, other in ((type1, type2), (type2, type1)):
        if unsigned in dtypes.WIDE_UNSIGNED and other in dtypes.FLOATS:
            return other
    problem = f"{type1} and {type2} have no common dtype"
    raise errors.dtype("promote_types", problem, "convert the tensors to one dtype with .to(...)")


def _check_shell(a: tuple[DType, int], b: tuple[DType, int]) -> None:
    """Two operands must promote, unless the one of higher rank simply keeps its dtype."""
    (low, low_rank), (high, high_rank) = (a, b) if a[1] < b[1] else (b, a)
    if low_rank == high_rank or low.kind > high.kind:
        promote_types(low if low_rank == high_rank else low.to_real(), high)


def common_dtype(operands: Sequence[tuple[DType, int]]) -> DType:
    """The dtype that the operands promote to, given each one's dtype and rank."""
    common, common_rank = dtypes.bool_, NUMBER
    for dtype, rank in operands:
        if dtype.is_shell or common.is_shell:
            _check_shell((dtype, rank), (common, common_rank))
        if dtype.kind == common.kind and rank == common_rank:
            common = promote_types(common, dtype)
        elif (dtype.kind, rank) > (common.kind, common_rank):
            common, common_rank = dtype, rank
    if common.is_complex:
        return common_dtype([(dtype.to_real(), rank) for dtype, rank in operands]).to_complex()
    return common


def can_cast(from_: DType, to: DType) -> bool:
    """Whether a result may be written to a tensor of dtype `to`: narrower, but not a lower kind."""
    return from_.kind <= to.kind


class Promotion(enum.Enum):
    """How an operator gets from its operands' common dtype to its result's."""

    SAME = enum.auto()  # add, abs
    INT_TO_FLOAT = enum.auto()  # div, sin
    COMPARISON = enum.auto()  # eq, isnan
    LOGICAL = enum.auto()  # logical_and: any operand counts as a truth value
    BITWISE = enum.auto()  # bitwise_not, where: no arithmetic, so bool stays bool


SAME, INT_TO_FLOAT, COMPARISON, LOGICAL, BITWISE = Promotion


def compute_and_result(promotion: Promotion, common: DType) -> tuple[DType, DType]:
    """The dtype that an operator computes in, and the dtype that it returns."""
    if promotion is INT_TO_FLOAT and not common.is_inexact:
        common = dtypes.get_default_dtype()
    elif promotion is COMPARISON:
        return common.computed_in, dtypes.bool_
    elif promotion is LOGICAL or (promotion is BITWISE and common is dtypes.bool_):
        return dtypes.bool_, dtypes.bool_
    return common.computed_in, common
