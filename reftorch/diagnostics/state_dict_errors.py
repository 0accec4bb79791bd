"""Why a state dictionary doesn't fit a model, and what would make it fit."""

from collections.abc import Mapping, Sequence
from typing import Any

from reftorch.base import errors
from reftorch.base.report import Report
from reftorch.core.tensor import Tensor
from reftorch.nn.modules.members import Members, joined
from reftorch.nn.parameter import is_lazy

LISTED = 8  # keys of each kind
_LAYERS = ("Linear", "Embedding", "Conv1d", "Conv2d", "Conv3d")


def misfit(key: str, tensor: Tensor, value: object, assign: bool) -> str:
    if not isinstance(value, Tensor):
        return f"{key} must be a Tensor, not {type(value).__name__}"
    if value.is_meta and not tensor.is_meta and not assign:
        return f"{key} is a meta tensor in the checkpoint, so it has no values to copy"
    if is_lazy(tensor):
        return ""
    if is_lazy(value):
        return f"{key} was saved before its lazy layer first ran, so it has no values"
    # Old checkpoints hold a single number with one dimension.
    if value._shape != tensor._shape and (value._shape, tensor._shape) != ((1,), ()):
        return (
            f"size mismatch for {key}: the checkpoint has {value._shape}, the model {tensor._shape}"
        )
    return ""


def refusal(
    model: Members,
    given: Mapping[str, Any],
    missing: Sequence[str],
    unexpected: Sequence[str],
    problems: Sequence[str],
) -> RuntimeError:
    facts = [*_listed("Missing", missing), *_listed("Unexpected", unexpected), *problems]
    layer_hints = [
        hint
        for path, layer in model.named_modules(remove_duplicate=False)
        for hint in _layer_hint(path, layer, given.get(joined(path, "weight")))
    ]
    hints = [*_key_hints(given, missing, unexpected), *layer_hints[:LISTED]]
    headline = f"load_state_dict: Error(s) in loading state_dict for {type(model).__name__}"
    return errors.reported(RuntimeError, Report("runtime", headline, facts, hints))


def _listed(kind: str, keys: Sequence[str]) -> list[str]:
    more = f" and {len(keys) - LISTED} more" if len(keys) > LISTED else ""
    names = ", ".join(map(repr, keys[:LISTED]))
    return [f"{kind} key(s) in state_dict: {names}{more}"] if keys else []


def _key_hints(given: Mapping[str, Any], missing: Sequence[str], extra: Sequence[Any]) -> list[str]:
    if not missing or not extra:
        return []
    for key in extra:
        if isinstance(given.get(key), Mapping) and all(name in given[key] for name in missing):
            return [f"the weights are one level down: pass checkpoint[{key!r}]"]
    if prefix := _common_prefix(extra, missing):
        return [f"pass {{k.removeprefix({prefix!r}): v for k, v in checkpoint.items()}}"]
    if prefix := _common_prefix(missing, extra):
        return [f"the checkpoint is that of a part: load it into model.{prefix.rstrip('.')}"]
    return []


def _common_prefix(longer: Sequence[Any], shorter: Sequence[Any]) -> str:
    """What turns every key of `shorter` into one of `longer`, if anything does."""
    for key in map(str, longer):
        prefix = key.removesuffix(str(shorter[0]))
        if prefix.endswith(".") and {f"{prefix}{name}" for name in shorter} <= set(longer):
            return prefix
    return ""


def _layer_hint(path: str, owner: Any, theirs: object) -> list[str]:
    kind = type(owner).__name__
    if kind not in _LAYERS or not isinstance(theirs, Tensor) or is_lazy(theirs):
        return []
    if theirs.ndim != owner.weight.ndim or theirs._shape == owner.weight._shape:
        return []
    (outputs, inputs, *kernel), yours = theirs._shape, owner.weight._shape
    sizes = (
        (outputs, inputs)
        if kind == "Embedding"
        else (inputs * vars(owner).get("groups", 1), outputs)
    )
    settings = ", ".join(map(str, [*sizes, tuple(kernel), "..."] if kernel else sizes))
    build = f"build {repr(path) if path else 'it'} as nn.{kind}({settings})"
    if kind != "Linear" or inputs != yours[1]:
        return [f"{build}, as in the checkpoint"]
    counts = f"the checkpoint's layer has {outputs} outputs and yours has {yours[0]}"
    return [f"{counts}: {build}, load, and then replace it"]
