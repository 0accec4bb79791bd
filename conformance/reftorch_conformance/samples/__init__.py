"""Arguments for the operators whose signatures don't say enough, a file a family."""

from reftorch_conformance.samples import (
    attention,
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
    "attention",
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
