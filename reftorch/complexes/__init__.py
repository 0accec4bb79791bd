"""Complex tensors. Importing this declares their operators, and lets others take them."""

from reftorch.base.dtypes import complex64, complex128
from reftorch.complexes import conjugates, elementwise, parts  # noqa: F401

cfloat, cdouble = complex64, complex128

TOP_LEVEL = ("complex64", "complex128", "cfloat", "cdouble")
__all__ = ["cdouble", "cfloat", "complex64", "complex128"]
