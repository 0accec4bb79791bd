"""PyTorch's older, private names for `compiler`, which many programs use all the same."""

from types import SimpleNamespace

from reftorch.base.names import explain_missing
from reftorch.compiler import OptimizedModule, allow_in_graph, disable, is_compiling, reset

__all__ = ["OptimizedModule", "allow_in_graph", "config", "disable", "is_compiling", "reset"]

config = SimpleNamespace(suppress_errors=False, cache_size_limit=8, recompile_limit=8)

__getattr__ = explain_missing(__name__)
