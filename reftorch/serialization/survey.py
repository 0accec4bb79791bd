"""A dry run of a pickle, which builds no object and notes what it refers to."""

from typing import Any

from reftorch.serialization import names
from reftorch.serialization.pickle_vm import Machine
from reftorch.serialization.storages import Reference, is_module_class, reference


class _Blank:
    """Stands for any object."""

    def __setitem__(self, key: Any, value: Any) -> None:
        pass

    def extend(self, items: Any) -> None:
        pass

    update = extend


class Survey(Machine):
    def __init__(self) -> None:
        super().__init__(encoding="latin-1")  # in which any bytes are text
        self.paths: dict[tuple[str, str], None] = {}  # a set that keeps its order
        self.storages: dict[str, Reference] = {}

    def find(self, module: str, name: str) -> Any:
        self.paths[module, name] = None
        if name.endswith("Storage") and names.is_pytorchs(module):
            return names.find(module, name)
        return _Blank()

    def call(self, function: Any, args: tuple[Any, ...]) -> Any:
        return _Blank()

    def create(self, cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return _Blank()

    def set_state(self, target: Any, state: Any) -> None:
        pass

    def container(self, target: Any) -> Any:
        return target if type(target) is list else _Blank()

    def load_persistent(self, fields: Any) -> Any:
        if not is_module_class(fields):
            storage = reference(fields)
            self.storages.setdefault(storage.key, storage)
        return _Blank()
