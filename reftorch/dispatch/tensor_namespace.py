"""An `xp` over tensors, with which a formula runs operator by operator and each step is recorded.

That is how the rules, which are formulas, have derivatives of their own under `create_graph=True`.
"""

import inspect
from typing import Any

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch.compute.backend import Flags
from reftorch.compute.formula import Formula
from reftorch.core.creation import filled
from reftorch.core.tensor import Tensor
from reftorch.core.transfer import cast
from reftorch.dispatch.declare import FUNCTIONS
from reftorch.dispatch.operands import Operand, as_number


class TensorNamespace:
    """Most of the standard's names and arguments are PyTorch's too."""

    RENAMED = {"max": "amax", "min": "amin", "equal": "eq"}  # noqa: RUF012

    def __getattr__(self, name: str) -> Any:
        if name in ("maximum", "minimum"):  # unlike PyTorch's, the standard's take numbers
            return inspect.unwrap(FUNCTIONS[name])
        return dtypes.BY_NAME.get(name) or FUNCTIONS[self.RENAMED.get(name, name)]

    def astype(self, x: Tensor, dtype: DType) -> Tensor:
        return cast(x, dtype)

    def isdtype(self, dtype: DType, kind: str) -> bool:
        return dtypes.is_of_kind(dtype, kind)


def step_by_step(
    formula: Formula, dtype: DType | None, compute: DType | None, flags: Flags, *operands: Operand
) -> Any:
    first = next(x for x in operands if isinstance(x, Tensor))
    dtype = dtype or first.dtype
    loaded = []
    for position, x in enumerate(operands):
        working = None if position in formula.kept else compute or dtype.computed_in
        if isinstance(x, Tensor):
            loaded.append(cast(x, working or x.dtype))
        else:
            number = as_number(formula.name, x)
            loaded.append(
                filled((), number, working or dtypes.dtype_of_number(number), first._backend)
            )
    outputs = formula.function(TensorNamespace(), *loaded, **flags)
    if isinstance(outputs, tuple):
        return tuple(cast(output, dtype) for output in outputs)
    return cast(outputs, dtype)
