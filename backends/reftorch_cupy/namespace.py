"""CuPy's Array API namespace, tied to one device. Matmul uses either BLAS or our kernel."""

import functools
from typing import Any

from reftorch.compute.formula import Array, Namespace
from reftorch_cupy.driver import CupyDriver
from reftorch_cupy.views import Views


class CupyNamespace:
    def __init__(self, xp: Namespace, driver: CupyDriver, views: Views, uses_blas: bool) -> None:
        self._xp = xp
        self._driver = driver
        self._views = views
        self._uses_blas = uses_blas

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._xp, name)
        if name in ("fft", "linalg"):  # an extension is a namespace within the namespace
            member = CupyNamespace(member, self._driver, self._views, self._uses_blas)
        elif callable(member) and not isinstance(member, type):  # a type is one of the dtypes
            member = functools.partial(self._driver.call, member)
        setattr(self, name, member)  # so that the next look-up is an ordinary one
        return member

    def matmul(self, a: Array, b: Array) -> Array:
        """Integers always use our kernel, as BLAS has none. Complex numbers always use BLAS."""
        if a.dtype.kind == "c" or (self._uses_blas and a.dtype.kind == "f"):
            return self._driver.call(self._xp.matmul, a, b)
        left, right = self._views.ours(a), self._views.ours(b)
        return self._views.cupys(left.device.xp.matmul(left, right))
