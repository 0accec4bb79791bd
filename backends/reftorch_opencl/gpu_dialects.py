"""OpenCL C for GPUs, whose compilers take liberties with floats that PoCL's doesn't."""

from collections.abc import Sequence

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch_opencl.dialect import OpenCLC

# q may be off by 2.5 units in the last place, so that x / x is below 1. Its remainder is exact.
DIVISION = """\
{type} divide_{type}({type} a, {type} b) {{
    {type} q = a / b, corrected = q + fma(-q, b, a) / b;
    return isfinite(corrected) && q != 0.0f ? corrected : q;
}}
"""


class GpuOpenCLC(OpenCLC):
    """NVIDIA's compiler would fuse a product with a sum in a later statement, and round once."""

    def source(self) -> str:
        return f"#pragma OPENCL FP_CONTRACT OFF\n\n{super().source()}"

    def multiply_add(self, a: str, b: str, c: str, dtype: DType) -> str:
        if dtype.is_floating_point:
            return f"mad({a}, {b}, {c})"
        return super().multiply_add(a, b, c, dtype)


class CorrectedDivisionOpenCLC(GpuOpenCLC):
    """For a GPU that has no option to round quotients correctly."""

    def apply(self, operation: str, operands: Sequence[str], dtype: DType, width: int = 1) -> str:
        if operation != "divide" or dtype is not dtypes.float32:
            return super().apply(operation, operands, dtype, width)
        name = self._type(dtype, width)
        self._helpers[DIVISION.format(type=name)] = None
        return f"divide_{name}({', '.join(operands)})"
