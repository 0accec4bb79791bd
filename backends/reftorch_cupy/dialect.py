"""Kernels in the C++ that both CUDA and HIP accept, with no headers.

Threads cooperate only through shared memory and `__syncthreads`, so it doesn't matter how many
of them the hardware runs in step.
"""

from collections.abc import Sequence

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch_kernels.c_family import CFamily
from reftorch_kernels.dialect import Expression

C_TYPES = {
    dtypes.bool_: "unsigned char",
    dtypes.uint8: "unsigned char",
    dtypes.int8: "signed char",
    dtypes.int16: "short",
    dtypes.uint16: "unsigned short",
    dtypes.int32: "int",
    dtypes.int64: "long long",  # on Windows a long has 32 bits
    dtypes.float32: "float",
    dtypes.float64: "double",
}
WORK_IDS = {
    "global": "((long long)blockIdx.x * blockDim.x + threadIdx.x)",
    "local": "(long long)threadIdx.x",
    "group": "(long long)blockIdx.x",
}

# Both compilers would fuse a product with a later sum, skipping its rounding. Then `x * s` minus
# the largest `x * s` could be far above 0. The pragma stops that in HIP, and the intrinsics in
# CUDA. Only `multiply_add`, which is one plain expression, is still fused.
ROUND_PRODUCTS = """\
#ifdef __HIP__
#pragma clang fp contract(on)
#endif
"""
ROUNDED_PRODUCT = {dtypes.float32: "__fmul_rn", dtypes.float64: "__dmul_rn"}
# HIP's compiler would take a struct apart, and load its members one or two at a time.
VECTOR = """\
#ifdef __HIP__
#define VECTOR(name, type) typedef type name __attribute__((ext_vector_type(4)))
#else
#define VECTOR(name, type) struct alignas(4 * sizeof(type)) name { type x, y, z, w; }
#endif
"""
BIT_WORDS = {
    "inline": "__device__ inline",
    "float": "float",
    "uint": "unsigned",
    "as_float": "__uint_as_float",
    "as_uint": "__float_as_uint",
}


class CudaC(CFamily):
    types = C_TYPES
    infinity, nan = "__int_as_float(0x7f800000)", "__int_as_float(0x7fc00000)"
    has_halves = True

    def source(self) -> str:
        prefix = f'extern "C" __global__ void __launch_bounds__({self.group_size})'
        return "\n".join([ROUND_PRODUCTS, *self._helpers, self._kernel(prefix), ""])

    def work_id(self, kind: str) -> str:
        return WORK_IDS[kind]

    def scratch(self, name: str, dtype: DType, size: int, shared: bool = False) -> None:
        self.dtypes[name] = dtype
        self.line(f"{'__shared__ ' if shared else ''}{C_TYPES[dtype]} {name}[{size}];")

    def shared_vectors(self, name: str, dtype: DType, size: int) -> None:
        self.dtypes[name] = dtype
        self.line(f"__shared__ {self._vector_type(name, dtype)} {name}[{size}];")

    def _vector_type(self, name: str, dtype: DType) -> str:
        """Declare a type for vectors of four, and return its name."""
        self._helpers[VECTOR] = None
        self.line(f"VECTOR({name}_vector, {C_TYPES[dtype]});")
        return f"{name}_vector"

    def load_vector(self, name: str, array: str, at: Expression) -> list[str]:
        self.line(f"const {array}_vector {name} = {array}[{at}];")
        return [f"{name}.{lane}" for lane in "xyzw"]

    def store_vector(self, array: str, at: Expression, lanes: Sequence[str]) -> None:
        self.assign(f"{array}[{at}]", f"{array}_vector{{{', '.join(lanes)}}}")

    def barrier(self) -> None:
        self.line("__syncthreads();")

    def starts_four(self, array: str, at: Expression) -> str:
        # CuPy's views start anywhere, so only the address can tell.
        size = 4 * self.in_memory(array).itemsize
        return f"(unsigned long long)&{self._element(array, at)} % {size} == 0"

    def load_four(self, name: str, array: str, at: Expression) -> list[str]:
        vector = self._vector_type(name, self.in_memory(array))
        self.line(f"const {vector} {name} = *(const {vector} *)&{self._element(array, at)};")
        return [self._unpacked(array, f"{name}.{lane}") for lane in "xyzw"]

    def first_lanes(self, count: str, width: int) -> str:
        raise AssertionError("kernels of the GPU variant have no vectors")

    def swap_lanes(self, vector: str, distance: int, width: int) -> str:
        raise AssertionError("kernels of the GPU variant have no vectors")

    def apply(self, operation: str, operands: Sequence[str], dtype: DType, width: int = 1) -> str:
        if operation == "multiply" and dtype in ROUNDED_PRODUCT:
            return f"{ROUNDED_PRODUCT[dtype]}({', '.join(operands)})"
        return super().apply(operation, operands, dtype, width)

    def multiply_add(self, a: str, b: str, c: str, dtype: DType) -> str:
        if dtype.is_floating_point:
            return f"{a} * {b} + {c}"
        return super().multiply_add(a, b, c, dtype)

    def _function(self, name: str, dtype: DType) -> str:
        return f"{name}f" if dtype is dtypes.float32 else name

    def _bit_words(self, width: int) -> dict[str, str]:
        return BIT_WORDS

    def _wrapping(self, sign: str, operands: Sequence[str], dtype: DType, width: int) -> str:
        signed = self._type(dtype)
        unsigned = f" {sign} ".join(f"(unsigned {signed})({x})" for x in operands)
        return f"({signed})({unsigned})"
