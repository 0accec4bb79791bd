"""NumPy as the core sees it: the same functions, but quicker."""

from typing import Any

import numpy as np

from reftorch.compute.formula import Array
from reftorch_numpy import arrays, products


class NumpyNamespace:
    matmul = staticmethod(products.matmul)
    # np.reshape and its kin spend most of a call on their way to these.
    take, searchsorted = staticmethod(np.ndarray.take), staticmethod(np.ndarray.searchsorted)
    reshape, permute_dims = staticmethod(np.ndarray.reshape), staticmethod(np.ndarray.transpose)
    full, broadcast_to = staticmethod(arrays.full), staticmethod(arrays.broadcast_to)
    concat, stack = staticmethod(arrays.concat), staticmethod(arrays.stack)

    def any(self, x: Array, *, axis: Any = None, keepdims: Any = False) -> Array:
        return np.logical_or.reduce(x, axis, keepdims=keepdims)

    def __getattr__(self, name: str) -> Any:
        member = getattr(np, name)
        setattr(self, name, member)  # so that the next look-up is an ordinary one
        return member
