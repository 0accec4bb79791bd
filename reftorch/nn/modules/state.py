"""A module's tensors as one flat dictionary, and the way back."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from reftorch.base import errors
from reftorch.core.grad_mode import no_grad
from reftorch.core.tensor import Tensor
from reftorch.nn.modules.members import Members, joined
from reftorch.nn.parameter import Parameter


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        missing, unexpected = self
        return f"_IncompatibleKeys(missing_keys={missing}, unexpected_keys={unexpected})"


class Slot(NamedTuple):
    """Where one entry of a state dictionary lives."""

    owner: "State"
    name: str
    tensor: Tensor


class State(Members):
    _optional_state: tuple[str, ...] = ()  # the names that a checkpoint may lack

    def _own_state(self) -> Iterator[tuple[str, Tensor]]:
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            if tensor is not None and name not in self._non_persistent_buffers_set:
                yield name, tensor

    def state_dict(
        self,
        *,
        destination: dict[str, Any] | None = None,
        prefix: str = "",
        keep_vars: bool = False,
    ) -> dict[str, Any]:
        """The parameters and persistent buffers by their dotted paths. They are not copies."""
        state = OrderedDict() if destination is None else destination
        for name, tensor in self._own_state():
            state[prefix + name] = tensor if keep_vars else tensor.detach()
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copy the values of `state_dict` in, or with `assign` adopt its tensors.

        If it doesn't fit, nothing changes. Unless `strict`, keys may be missing or unexpected.
        """
        if not isinstance(state_dict, Mapping):
            raise errors.wrong_type("load_state_dict", "state_dict", "a dictionary", state_dict)
        slots = {
            joined(path, name): Slot(owner, name, tensor)
            for path, owner in self.named_modules(remove_duplicate=False)
            for name, tensor in owner._own_state()
        }
        required = [key for key, s in slots.items() if s.name not in s.owner._optional_state]
        missing = [key for key in required if key not in state_dict]
        unexpected = [key for key in state_dict if key not in slots]
        found = {key: slot for key, slot in slots.items() if key in state_dict}

        problems = [_misfit(key, slot.tensor, state_dict[key]) for key, slot in found.items()]
        if strict:
            problems += [_listed("Missing", missing), _listed("Unexpected", unexpected)]
        if any(problems):
            lines = "".join(f"\n\t{problem}" for problem in problems if problem)
            raise errors.runtime("load_state_dict", f"it doesn't fit {type(self).__name__}:{lines}")
        for key, slot in found.items():
            _load(slot, state_dict[key], assign)
        return _IncompatibleKeys(missing, unexpected)


def _misfit(key: str, tensor: Tensor, value: object) -> str:
    if not isinstance(value, Tensor):
        return f"{key} must be a Tensor, not {type(value).__name__}"
    # Old checkpoints hold a single number with one dimension.
    if value._shape != tensor._shape and (value._shape, tensor._shape) != ((1,), ()):
        return f"size mismatch for {key}: got {value._shape}, the model has {tensor._shape}"
    return ""


def _listed(kind: str, keys: list[str]) -> str:
    return f"{kind} key(s) in state_dict: {', '.join(map(repr, keys))}" if keys else ""


@no_grad()
def _load(slot: Slot, value: Tensor, assign: bool) -> None:
    owner, name, tensor = slot
    if value.ndim != tensor.ndim:
        value = value[0]
    if not assign:
        tensor.copy_(value)
    elif isinstance(tensor, Parameter):
        parameter = value if isinstance(value, Parameter) else Parameter(value, False)
        setattr(owner, name, parameter.requires_grad_(tensor.requires_grad))
    else:
        setattr(owner, name, value)
