"""A module's tensors as one flat dictionary, and the way back."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from reftorch.base import errors
from reftorch.base.frames import entry_point
from reftorch.core.grad_mode import no_grad
from reftorch.core.tensor import Tensor
from reftorch.nn.modules.members import Members, joined
from reftorch.nn.modules.misfits import misfit, refusal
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

    @entry_point
    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copy the values of `state_dict` in, or with `assign` adopt its tensors.

        If it doesn't fit, nothing changes. Unless `strict`, keys may be missing or unexpected.
        """
        if not isinstance(state_dict, Mapping):
            problem = f"expected a dictionary of tensors, not {type(state_dict).__name__}"
            hints = ["pass its state_dict()"] if isinstance(state_dict, State) else []
            raise errors.argument("load_state_dict", problem, *hints)
        slots = {
            joined(path, name): Slot(owner, name, tensor)
            for path, owner in self.named_modules(remove_duplicate=False)
            for name, tensor in owner._own_state()
        }
        required = [key for key, s in slots.items() if s.name not in s.owner._optional_state]
        missing = [key for key in required if key not in state_dict]
        unexpected = [key for key in state_dict if key not in slots]
        found = {key: slot for key, slot in slots.items() if key in state_dict}

        wrong_keys = (missing, unexpected) if strict else ([], [])
        if any(wrong_keys) or any(misfit(k, s.tensor, state_dict[k]) for k, s in found.items()):
            owners = {key: slot.owner for key, slot in slots.items()}
            tensors = {key: slot.tensor for key, slot in slots.items()}
            raise refusal(type(self).__name__, owners, tensors, state_dict, *wrong_keys)
        for key, slot in found.items():
            _load(slot, state_dict[key], assign)
        return _IncompatibleKeys(missing, unexpected)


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
