"""Matrix multiplication, for any sizes and strides, in a shape for CPUs and a shape for GPUs.

A product does far more arithmetic than it has data, so it is fast only if each number, once
loaded, is used many times. In both shapes a work-item keeps a whole tile of the result in
registers, and keeps adding one column of A times one row of B to it.
"""

import math
from typing import Any

from reftorch.base import shapes
from reftorch.compute.formula import total
from reftorch_kernels import formulas
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.manipulation import reshape
from reftorch_kernels.templates import matmul_cpu, matmul_gpu


def matmul(a: DeviceArray, b: DeviceArray) -> DeviceArray:
    """The product of stacks of matrices, of one dtype."""
    device, (m, k), n = a.device, a.shape[-2:], b.shape[-1]
    batch = shapes.broadcast("matmul", a.shape[:-2], b.shape[:-2])
    if 0 in (k, m, n, *batch):
        zeros: DeviceArray = device.xp.zeros((*batch, m, n), dtype=a.dtype)
        return zeros
    a, b = _as_4d(a, batch), _as_4d(b, batch)
    c = (matmul_gpu if device.is_gpu else matmul_cpu).multiply(device, a, b)
    return of_spans(c, (*batch, m, n))


def of_spans(c: DeviceArray, shape: shapes.Shape) -> DeviceArray:
    """The product, from a result for each span of K."""
    if c.shape[0] > 1:
        c = formulas.run(c.device, total, [c], c.dtype, None, {"axis": (0,)})
    return reshape(c, shape)


def _as_4d(x: DeviceArray, batch: shapes.Shape) -> Any:
    """Kernels take two batch dimensions, which is what attention's transposed heads need."""
    xp, inner = x.device.xp, batch[-1] if batch else 1
    spread = xp.broadcast_to(x, (*batch, *x.shape[-2:]))
    return xp.reshape(spread, (math.prod(batch) // inner, inner, *x.shape[-2:]))
