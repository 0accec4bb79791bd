"""Compare what PyTorch and reftorch know of tensors that may have no values."""

import torch as pytorch

import reftorch


def described(torch, value):
    """`value`, with all but the values of each tensor in its place."""
    if isinstance(value, torch.Tensor):
        kind = type(value).__name__, str(value.dtype), value.is_meta, value.requires_grad
        return *kind, tuple(value.shape), value.stride(), value.storage_offset()
    if isinstance(value, dict):
        return {key: described(torch, part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return [described(torch, part) for part in value]
    return value


def agree_without_values(program):
    assert described(reftorch, program(reftorch)) == described(pytorch, program(pytorch))


def run_on_meta(torch, code):
    """The value of the last of some statements, which `;` separates. `meta` is the default."""
    with torch.device("meta"):
        scope = {
            **{"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "linalg": torch.linalg},
            "x": torch.empty(4, 3),
            "square": torch.empty(2, 3, 3),
            "images": torch.empty(2, 4, 8, 8),
            "scalar": torch.empty(()),
            "index": torch.empty(4, dtype=torch.int64),
        }
        statements, _, expression = code.rpartition(";")
        exec(statements, scope)
        return eval(expression.strip(), scope)
