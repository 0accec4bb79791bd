"""What `load` returns for a model's weights, which beginners often take for the model."""

from collections import OrderedDict
from typing import Any

from reftorch.base import errors
from reftorch.nn.modules.module import Module


class StateDict(OrderedDict[str, Any]):
    """It prints, copies and pickles as an OrderedDict, and differs only in one error's message."""

    @classmethod
    def like(cls, weights: OrderedDict[str, Any]) -> "StateDict":
        state = cls(weights)
        vars(state).update(vars(weights))
        return state

    def __getattr__(self, name: str) -> Any:
        problem = f"'OrderedDict' object has no attribute {name!r}"
        if name.startswith("_") or not hasattr(Module, name):
            raise AttributeError(problem)
        hint = "build the model, then call model.load_state_dict(torch.load(path))"
        raise errors.attribute("load", f"{problem}: the file holds only weights, not a model", hint)

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, (), vars(self) or None, None, iter(self.items())


StateDict.__name__ = "OrderedDict"
