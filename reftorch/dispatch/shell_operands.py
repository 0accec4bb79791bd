"""A pointwise primitive on operands among which is a shell dtype, such as uint16 or a float8."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from reftorch.base import dtypes, errors
from reftorch.base.dtypes import FLOAT8, SHELL, WIDE_UNSIGNED, DType
from reftorch.base.promotion import INT_TO_FLOAT, compute_and_result
from reftorch.compute import casting, selection
from reftorch.core.creation import filled
from reftorch.core.tensor import Tensor
from reftorch.core.transfer import cast
from reftorch.dispatch.operands import Operand, as_operand, check_no_wraparound, common_dtype

if TYPE_CHECKING:
    from reftorch.dispatch.pointwise import Pointwise

# What PyTorch computes in each of these dtypes. Where the operands promote to an ordinary dtype,
# as in `tokens / 2` or `tokens.sqrt()`, any primitive will do.
_ACCEPTED: dict[str, Sequence[DType]] = {
    **dict.fromkeys(["eq", "ne", "isnan", "where", "mul"], SHELL),
    **dict.fromkeys(["bitwise_and", "bitwise_or", "bitwise_xor"], WIDE_UNSIGNED),
    **dict.fromkeys(["ceil", "floor", "round", "trunc"], WIDE_UNSIGNED),
    **dict.fromkeys(["isposinf", "isneginf", "signbit"], WIDE_UNSIGNED),
    **dict.fromkeys(["isfinite", "isinf"], (*WIDE_UNSIGNED, dtypes.float8_e5m2)),
    "abs": FLOAT8,
}


def run_on_shell_operands(primitive: Pointwise, given: Sequence[Any]) -> Tensor:
    """Promote the operands. If that leads to a shell dtype, compute in a wider one."""
    name, kept = primitive.__name__, primitive.formula.kept
    operands = {n: as_operand(name, x) for n, x in enumerate(given) if n not in kept}
    common = common_dtype(operands.values())
    if primitive.promote is INT_TO_FLOAT and not common.is_inexact:
        common = dtypes.get_default_dtype()
    has_values = all(x._backend.has_values for x in given if isinstance(x, Tensor))
    if common.is_shell and has_values and not _is_accepted(primitive.name, common, given):
        raise errors.shell_dtype(name, common)
    for x in () if primitive.wraps else operands.values():
        check_no_wraparound(name, x, common)
    if primitive.name == "signbit" and not common.is_inexact:
        common = dtypes.bool_  # which, unlike a widened uint64, is never negative
    promoted = [_promoted(operands[n], common) if n in operands else x for n, x in enumerate(given)]
    return cast(primitive(*promoted), compute_and_result(primitive.promote, common)[1])


def widened(x: Any) -> Any:
    """A shell tensor in a dtype that has arithmetic. Anything else stays as it is."""
    is_shell = isinstance(x, Tensor) and x._dtype.is_shell
    return cast(x, casting.wide_dtype(x._dtype)) if is_shell else x


def _is_accepted(name: str, dtype: DType, operands: Sequence[Any]) -> bool:
    if name == "mul" and dtype in FLOAT8:  # PyTorch can't scale these by a single number
        return all(isinstance(x, Tensor) for x in operands) and operands[1].numel() != 1
    return dtype in _ACCEPTED.get(name, ())


def _promoted(x: Operand, common: DType) -> Any:
    """`x`, rounded or wrapped around as `common` would hold it, and widened."""
    if isinstance(x, Tensor):
        return widened(cast(x, common))
    return widened(filled((), x, common, selection.host())).item() if common.is_shell else x
