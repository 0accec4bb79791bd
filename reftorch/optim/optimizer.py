"""What all optimizers share: groups of parameters with their options, and a state for each."""

import copy
import functools
import inspect
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from reftorch.base import errors
from reftorch.base.frames import entry_point
from reftorch.core.tensor import Tensor
from reftorch.optim.hooks import (
    Hooked,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

__all__ = [
    "Optimizer",
    "ParamsT",
    "register_optimizer_step_post_hook",
    "register_optimizer_step_pre_hook",
    "required",
]

Group = dict[str, Any]  # "params", and a value for each option
State = dict[str, Any]
Params = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Group]
ParamsT = Params  # PyTorch's name for it

required: Any = object()  # as a default: every group must give this option itself

_WHY_EMPTY = (
    "parameters() finds only the layers and nn.Parameters assigned to self, or kept in an "
    "nn.ModuleList; and what it returns can be gone through only once"
)


class Optimizer(Hooked):
    """The base class. `defaults` holds the options of any group that doesn't give its own."""

    @entry_point
    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self.state: defaultdict[Any, State] = defaultdict(dict)
        self.param_groups: list[Group] = []
        if isinstance(params, Tensor):
            raise errors.wrong_type(self._name, "params", "a list of tensors or of dicts", params)
        if not isinstance(params, Iterable):
            problem = f"params must be tensors to go through, not a {type(params).__name__}"
            raise errors.argument(self._name, problem, "pass model.parameters()")
        remaining: Iterator[Any] = iter(params)
        try:
            given = [next(remaining), *remaining]
        except StopIteration as end:
            hints = end.value or [_WHY_EMPTY]
            raise errors.value(
                self._name, "optimizer got an empty parameter list", *hints
            ) from None
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    @functools.cached_property  # unlike a property, it lets a subclass have its own `_name`
    def _name(self) -> str:
        return type(self).__name__

    def add_param_group(self, param_group: Group) -> None:
        """Optimize more parameters, with options of their own."""
        if not isinstance(param_group, dict):
            raise errors.wrong_type(self._name, "a parameter group", "a dict", param_group)
        given = param_group["params"]
        if isinstance(given, set):
            problem = "parameters need a fixed order, which a set lacks; use a list"
            raise errors.argument(self._name, problem)
        entries = [given] if isinstance(given, Tensor) else list(given)
        names = [entry[0] for entry in entries if isinstance(entry, tuple)]
        params = [entry[1] if isinstance(entry, tuple) else entry for entry in entries]
        self._check_new(params, names)
        param_group["params"] = params
        if names:
            param_group["param_names"] = names
        for option, default in self.defaults.items():
            if param_group.setdefault(option, default) is required:
                raise errors.value(self._name, f"a parameter group lacks the required {option}")
        self.param_groups.append(param_group)

    def _check_new(self, params: list[Any], names: list[str]) -> None:
        for param in params:
            if not isinstance(param, Tensor):
                raise errors.wrong_type(self._name, "a parameter", "a Tensor", param)
            if not (param.is_leaf or param.retains_grad):
                problem = "can't optimize a non-leaf tensor: backward gives it no .grad"
                hint = "compute it first, and call requires_grad_() last, or use nn.Parameter"
                raise errors.value(self._name, problem, hint)
        named = {"param_names" in group for group in self.param_groups} | {bool(names)}
        if len(named) > 1 or len(names) not in (0, len(params)):
            raise errors.value(self._name, "either every parameter has a name, or none has")
        if not set(params).isdisjoint(self._all_params()):
            raise errors.value(self._name, "a parameter appears in more than one group")
        if len(set(params)) < len(params):
            problem = "a parameter appears twice in one group, and will be updated twice a step"
            warnings.warn(f"{self._name}: {problem}", stacklevel=5)

    def _all_params(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradients, which backward would otherwise accumulate into."""
        for param in self._all_params():
            if set_to_none:
                param.grad = None
            elif param.grad is not None:
                param.grad.detach_().zero_()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters. `closure` computes the gradients first, and returns the loss."""
        raise errors.unsupported(self._name, "an optimizer must define step()")

    def state_dict(self) -> dict[str, Any]:
        """The state and the options, with each parameter replaced by its position."""
        self._notify("before saving")
        positions: dict[Tensor, int] = {}
        for position, param in enumerate(self._all_params()):
            positions.setdefault(param, position)
        state = {positions.get(key, key): value for key, value in self.state.items()}
        groups = [
            {**_options(group), "params": [positions[param] for param in group["params"]]}
            for group in self.param_groups
        ]
        return self._revised("after saving", {"state": state, "param_groups": groups})

    @entry_point
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Load a copy of what `state_dict` returned, matching parameters by position."""
        state_dict = self._revised("before loading", dict(state_dict))
        groups = copy.deepcopy(state_dict["param_groups"])
        ours, theirs = ([len(g["params"]) for g in each] for each in (self.param_groups, groups))
        if ours != theirs:
            problem = f"the saved groups have {theirs} parameters, but this optimizer's have {ours}"
            raise errors.value("load_state_dict", problem)
        owners = dict(zip([key for group in groups for key in group["params"]], self._all_params()))
        state: defaultdict[Any, State] = defaultdict(dict)
        for key, saved in state_dict["state"].items():
            state[owners.get(key, key)] = _fitted(saved, owners[key]) if key in owners else saved
        for group, current in zip(groups, self.param_groups):
            group["params"] = current["params"]
            for option, value in current.items():  # those that an older file lacks
                group.setdefault(option, value)
        self.__setstate__({"state": state, "param_groups": groups})
        self._notify("after loading")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickling and `load_state_dict` both end here, so a subclass can adjust either."""
        is_unpickled = "param_groups" in state and "param_groups" not in self.__dict__
        self.__dict__.update(state)
        if is_unpickled:  # perhaps from an older release, which had fewer options
            usual = _built_in_defaults(type(self))
            for options in (self.__dict__.setdefault("defaults", {}), *self.param_groups):
                options.update(usual | options)

    def __repr__(self) -> str:
        groups = [
            f"Parameter Group {position}\n"
            + "".join(f"    {name}: {value}\n" for name, value in sorted(_options(group).items()))
            for position, group in enumerate(self.param_groups)
        ]
        return f"{self._name} (\n" + "\n".join(groups) + ")"


def _built_in_defaults(cls: type[Optimizer]) -> dict[str, Any]:
    """The default options of the built-in optimizer that `cls` is or extends, if there is one."""
    ours: Any = next(base for base in cls.__mro__ if base.__module__.startswith("reftorch.optim."))
    is_abstract = "defaults" in inspect.signature(ours).parameters
    return {} if is_abstract else ours([{"params": []}]).defaults


def _options(group: Group) -> dict[str, Any]:
    return {name: value for name, value in group.items() if name != "params"}


def _fitted(saved: Any, param: Tensor, key: object = None) -> Any:
    """A copy of saved state, in the dtype and on the device of the parameter that it serves."""
    if isinstance(saved, Tensor):
        if key == "step":
            return saved.detach().to("cpu", copy=True)
        dtype = param.dtype if param.is_floating_point() else saved.dtype
        return saved.detach().to(param.device, dtype, copy=True)
    if isinstance(saved, dict):
        return {name: _fitted(value, param, name) for name, value in saved.items()}
    if isinstance(saved, (list, tuple)):
        return type(saved)(_fitted(value, param) for value in saved)
    return saved
