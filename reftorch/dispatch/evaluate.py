"""Running a formula on tensors."""

from typing import Any

from reftorch.base.dtypes import DType
from reftorch.compute.backend import Flags
from reftorch.compute.formula import Formula
from reftorch.core.primitive import Primitive, apply
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.operands import Operand, as_operand
from reftorch.dispatch.tensor_namespace import step_by_step


def evaluate(
    formula: Formula,
    *operands: Operand,
    dtype: DType | None = None,
    compute: DType | None = None,
    **flags: Any,
) -> Any:
    """The tensor, or tuple of tensors, that `formula` makes of its operands.

    The result has the first tensor's dtype unless `dtype` says otherwise.
    """
    return apply(fused_formula, formula, dtype, compute, flags, *operands)


def _run_formula(
    formula: Formula, dtype: DType | None, compute: DType | None, flags: Flags, *operands: Operand
) -> Any:
    """Any formula, as one call of the backend. Its derivative is that of its steps."""
    arrays: list[Any] = []
    for x in operands:
        if isinstance(x, Tensor):
            backend, dtype = x._backend, dtype or x._dtype
            arrays.append(x._cached if x._memory is None else x._array)
        else:
            arrays.append(x if type(x) is float or type(x) is int else as_operand("formula", x))
    assert dtype is not None
    outputs = backend.run(formula, arrays, compute or dtype.computed_in, dtype, flags)
    if type(outputs) is tuple:
        return tuple([wrap(array, dtype, backend) for array in outputs])
    return wrap(outputs, dtype, backend)


fused_formula = Primitive("formula", _run_formula, decomposition=step_by_step)
