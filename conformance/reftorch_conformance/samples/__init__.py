"""Arguments for the operators whose signatures don't say enough, a file a family."""

from reftorch_conformance.samples import (
    creation,
    elementwise,
    indexing,
    kernels,
    layers,
    linalg,
    products,
    recurrent,
    reductions,
    shapes,
    spectral,
    windows,
)

__all__ = [
    "creation",
    "elementwise",
    "indexing",
    "kernels",
    "layers",
    "linalg",
    "products",
    "recurrent",
    "reductions",
    "shapes",
    "spectral",
    "windows",
]
