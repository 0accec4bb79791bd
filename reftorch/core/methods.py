"""Tensor's methods live with their operators, and are attached when those are imported.

Editors and type checkers can't follow that, so they read `methods.pyi` in place of this file.
`make declarations` generates it.
"""


class TensorMethods:
    __slots__ = ()
