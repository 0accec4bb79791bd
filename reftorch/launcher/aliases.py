"""`import torch.x` gives the very module `reftorch.x`, so that no class exists twice."""

import importlib.abc
import importlib.util
import multiprocessing
import multiprocessing.spawn
import sys
from collections.abc import Iterator, Sequence
from importlib import metadata
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from reftorch.base import errors
from reftorch.base.version import __version__
from reftorch.core.tensor import Tensor

STAND_INS = {"torch": "reftorch", "torchvision": "reftorch.vision"}


def install() -> None:
    """Make `import torch` give reftorch, and `import torchvision` give `reftorch.vision`.

    It lasts for this process, and those that it starts through `multiprocessing`.
    """
    if _FINDER in sys.meta_path:
        return
    for name, ours in STAND_INS.items():
        if getattr(sys.modules.get(name), "__name__", ours) != ours:
            problem = f"the real {name} has already been imported, and the two can't be mixed"
            hint = "call install() before any `import torch`; in a notebook, restart the kernel"
            raise errors.runtime("install", problem, hint)
    sys.meta_path.insert(0, _FINDER)
    _alias_loaded_modules("torch")
    _install_in_children()
    Tensor.__module__ = "torch"  # tutorials print type(x); pickled tensors never name their class


def _stand_in(name: str) -> str | None:
    """Our name for one of PyTorch's modules, or None for any other module."""
    root, dot, rest = name.partition(".")
    return STAND_INS[root] + dot + rest if root in STAND_INS else None


def _alias_loaded_modules(root: str) -> None:
    """List all that is loaded under PyTorch's names too.

    Python binds a newly imported module to its package. Without this, importing the module
    `torch.autograd.gradcheck` would replace the function of that name.
    """
    ours = STAND_INS[root]
    for name, module in list(sys.modules.items()):
        if name == ours or name.startswith(f"{ours}."):
            sys.modules[root + name.removeprefix(ours)] = module


class _Finder(metadata.DistributionFinder):
    """It stands first on `sys.meta_path`, so an installed PyTorch is never reached."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        ours = _stand_in(name)
        if ours is None:
            return None
        if found := importlib.util.find_spec(ours):
            is_package = found.submodule_search_locations is not None
            return ModuleSpec(name, _Loader(), origin=found.origin, is_package=is_package)
        # Libraries probe with importlib.util.find_spec, which must answer None and not raise.
        if sys._getframe(2).f_globals is vars(importlib.util):
            return None
        problem = f"No module named {name!r}: reftorch stands in for PyTorch, and has no {ours}"
        raise ModuleNotFoundError(problem, name=name)

    def find_distributions(self, context: Any = None) -> Iterator[metadata.Distribution]:
        """Libraries ask `importlib.metadata.version("torch")` whether PyTorch is there."""
        if context is not None and context.name == "torch":
            yield _Distribution()


class _Loader(importlib.abc.Loader):
    def exec_module(self, module: ModuleType) -> None:
        """An import returns what it finds in `sys.modules`, so this blank `module` is dropped."""
        importlib.import_module(_stand_in(module.__name__) or module.__name__)
        _alias_loaded_modules(module.__name__.partition(".")[0])


class _Distribution(metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return f"Name: torch\nVersion: {__version__}\n" if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Path:
        return Path(__file__).parents[2].joinpath(path)


_FINDER = _Finder()


class _InstallWhenUnpickled:
    def __reduce__(self) -> tuple[Any, ...]:
        return install, ()


def _install_in_children() -> None:
    """A spawned child is a new Python, which unpickles its settings and then imports the script."""
    settings_for = multiprocessing.spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        return {**settings_for(name), "reftorch": _InstallWhenUnpickled()}

    multiprocessing.spawn.get_preparation_data = get_preparation_data
    if "forkserver" in multiprocessing.get_all_start_methods():
        # The server gets no settings, so it must leave importing the script to its children.
        multiprocessing.set_forkserver_preload([])
