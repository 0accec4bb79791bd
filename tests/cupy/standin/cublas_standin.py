"""CuPy's binding of cuBLAS and hipBLAS, on NumPy.

The real one can't be imported without the library, so names and signatures are checked against
the text in its binary. Operands must lie within the current device's allocations.
"""

import importlib.util
import re
from pathlib import Path

import ml_dtypes
import numpy as np

import cupy

BINDING = Path(importlib.util.find_spec("cupy_backends.cuda.libs.cublas").origin).read_bytes()
RUNTIME = cupy.cuda.runtime
DATA_TYPES = {
    RUNTIME.CUDA_R_16F: np.float16,
    RUNTIME.CUDA_R_16BF: ml_dtypes.bfloat16,
    RUNTIME.CUDA_R_32F: np.float32,
}
PREFIXES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}


def named(function, values):
    """The arguments, under the names that the binding gives them."""
    declared = re.search(rb"\b%b\((intptr_t handle.*?)\)" % function.encode(), BINDING)[1].decode()
    parameters = [text.rpartition(" ") for text in declared.split(", ")]
    for (kind, _, name), value in zip(parameters, values, strict=True):
        assert isinstance(value, int) and (kind != "int" or abs(value) < 2**31), name
    return {name: value for (_, _, name), value in zip(parameters, values, strict=True)}


def as_tf32(x):
    return (np.ascontiguousarray(x).view(np.uint32) >> 13 << 13).view(np.float32)


class Cublas:
    CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_GEMM_DEFAULT = 0, 1, -1
    CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32 = 68, 77

    def __init__(self, standin):
        assert all(name.encode() in BINDING for name in vars(Cublas) if name.isupper())
        self._standin = standin

    def __getattr__(self, name):
        if name[1:] != "gemmStridedBatched":
            raise AttributeError(name)
        dtype = PREFIXES[name[0]]
        return lambda *values: self._multiply(name, named(name, values), dtype, dtype)

    def gemmStridedBatchedEx(self, *values):
        given = named("gemmStridedBatchedEx", values)
        a, b, c = (DATA_TYPES[given[f"{x}type"]] for x in "ABC")
        assert a is b and c is np.float32 and given["algo"] == self.CUBLAS_GEMM_DEFAULT
        in_tf32 = given["computeType"] == self.CUBLAS_COMPUTE_32F_FAST_TF32
        if RUNTIME.is_hip:
            assert given["computeType"] == RUNTIME.CUDA_R_32F and a is not ml_dtypes.bfloat16
        else:
            assert given["computeType"] == self.CUBLAS_COMPUTE_32F or (in_tf32 and a is c)
            major = RUNTIME.getDeviceProperties(self._standin.current.device)["major"]
            assert major >= 8 or a is not ml_dtypes.bfloat16
        self._multiply("gemmStridedBatchedEx", given, a, c, in_tf32)

    def _multiply(self, name, given, operand_type, result_type, in_tf32=False):
        self._standin.calls.append(name)
        assert given["handle"] == self._standin.cublas_handle()
        m, n, k = given["m"], given["n"], given["k"]
        a = self._matrices(given, "A", m, k, operand_type).astype(result_type)
        b = self._matrices(given, "B", k, n, operand_type).astype(result_type)
        alpha, beta = (self._on_host(given[x], result_type) for x in ("alpha", "beta"))
        assert beta == 0
        with np.errstate(all="ignore"):
            product = as_tf32(a) @ as_tf32(b) if in_tf32 else a @ b
        self._matrices(given, "C", m, n, result_type)[...] = (
            product if alpha == 1 else alpha * product
        )

    def _matrices(self, given, name, rows, columns, dtype):
        """BLAS stores a matrix by columns, `leading` elements apart."""
        if given.get(f"trans{name.lower()}") == self.CUBLAS_OP_T:
            return self._matrices(
                given | {f"trans{name.lower()}": 0}, name, columns, rows, dtype
            ).mT
        size, leading = np.dtype(dtype).itemsize, given[f"ld{name.lower()}"]
        assert leading >= max(rows, 1) and given[name] % size == 0, "CUBLAS_STATUS_INVALID_VALUE"
        memory = self._standin.Memory.containing(given[name])
        shape = (given["batchCount"], rows, columns)
        strides = (given[f"stride{name}"] * size, size, leading * size)
        return np.ndarray(shape, dtype, memory.bytes, given[name] - memory.ptr, strides)

    def _on_host(self, address, dtype):
        return self._standin.bytes_at(address, np.dtype(dtype).itemsize).view(dtype)[0]
