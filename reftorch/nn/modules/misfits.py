"""Why a state dictionary doesn't fit a model, and what would make it fit."""

from collections.abc import Mapping, Sequence
from typing import Any

from reftorch.base import errors
from reftorch.base.report import Report
from reftorch.core.tensor import Tensor

LISTED = 8  # keys of each kind
_LAYERS = ("Linear", "Embedding", "Conv1d", "Conv2d", "Conv3d")


def misfit(key: str, tensor: Tensor, value: object) -> str:
    if not isinstance(value, Tensor):
        return f"{key} must be a Tensor, not {type(value).__name__}"
    # Old checkpoints hold a single number with one dimension.
    if value._shape != tensor._shape and (value._shape, tensor._shape) != ((1,), ()):
        return (
            f"size mismatch for {key}: the checkpoint has {value._shape}, the model {tensor._shape}"
        )
    return ""


def refusal(
    model: str,
    owners: Mapping[str, Any],
    tensors: Mapping[str, Tensor],
    given: Mapping[str, Any],
    missing: Sequence[str],
    unexpected: Sequence[str],
) -> RuntimeError:
    wrong = {key: misfit(key, x, given[key]) for key, x in tensors.items() if key in given}
    facts = [*_listed("Missing", missing), *_listed("Unexpected", unexpected)]
    facts += [problem for problem in wrong.values() if problem]
    hints = _key_hints(given, missing, unexpected)
    layers = [key for key in wrong if wrong[key] and key.endswith("weight")]
    hints += [hint for key in layers[:LISTED] for hint in _layer_hint(key, owners[key], given[key])]
    headline = f"load_state_dict: Error(s) in loading state_dict for {model}"
    return errors.reported(RuntimeError, Report("runtime", headline, facts, hints))


def _listed(kind: str, keys: Sequence[str]) -> list[str]:
    more = f" and {len(keys) - LISTED} more" if len(keys) > LISTED else ""
    names = ", ".join(map(repr, keys[:LISTED]))
    return [f"{kind} key(s) in state_dict: {names}{more}"] if keys else []


def _key_hints(given: Mapping[str, Any], missing: Sequence[str], extra: Sequence[Any]) -> list[str]:
    if not missing or not extra:
        return []
    for key in extra:
        if isinstance(given[key], Mapping) and all(name in given[key] for name in missing):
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


def _layer_hint(key: str, owner: Any, theirs: object) -> list[str]:
    kind, path = type(owner).__name__, key.rpartition(".")[0]
    if kind not in _LAYERS or not isinstance(theirs, Tensor) or theirs.ndim != owner.weight.ndim:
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
