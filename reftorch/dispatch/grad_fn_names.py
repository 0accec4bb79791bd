"""What a result's `grad_fn` is called, where PyTorch takes other steps than we do.

Tutorials print these names. They are labels only: errors name the step that was really taken.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from reftorch.compute.formula import positional_names
from reftorch.core.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])


def _matmul(input: Tensor, other: Tensor) -> str | None:
    if input.ndim > 2 or other.ndim > 2:
        return "UnsafeViewBackward0"
    return "SqueezeBackward4" if (input.ndim, other.ndim) == (1, 2) else None


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> str | None:
    if weight.ndim == 1:
        return None
    if bias is None:
        return _matmul(input, weight) or "MmBackward0"
    if input.ndim == 2:
        return "AddmmBackward0"
    return "ViewBackward0" if input.is_contiguous() else "AddBackward0"


def _pow(input: object, exponent: object) -> str:
    if not isinstance(input, Tensor):
        return "PowBackward2"
    return "PowBackward1" if isinstance(exponent, Tensor) else "PowBackward0"


def _clamp(min: object, max: object) -> str:
    return f"ClampBackward{0 if isinstance(min, Tensor) or isinstance(max, Tensor) else 1}"


def _reshape(out: Tensor) -> str | None:
    return "UnsafeViewBackward0" if out._view is None else None


def _pad(pad: tuple[int, ...], mode: str | None) -> str:
    if mode == "circular":
        return "CopySlices"
    kind = {"reflect": "Reflection", "replicate": "Replication"}.get(mode or "")
    return f"{kind}Pad{len(pad) // 2}DBackward0" if kind else "ConstantPadNdBackward0"


def _nll_loss(input: Tensor, out: Tensor) -> str:
    if input.ndim <= 2:
        return "NllLossBackward0"
    return "ViewBackward0" if out.ndim and input.ndim != 4 else "NllLoss2DBackward0"


def _cross_entropy(
    input: Tensor, target: Tensor, reduction: str | None, label_smoothing: float | None, out: Tensor
) -> str:
    if target.dtype.is_floating_point:
        return "DivBackward1" if reduction in (None, "mean") else "NegBackward0"
    return "AddBackward0" if label_smoothing else _nll_loss(input, out)


def _attention(query: Tensor, dropout_p: float | None) -> str:
    is_fused = query.ndim == 4 and not dropout_p
    return "ScaledDotProductFlashAttentionForCpuBackward0" if is_fused else "UnsafeViewBackward0"


# By operator. A function names the arguments that it needs, or `out`; one left out comes as None.
# Where it returns None, the node keeps its own name.
LABELS: dict[str, str | Callable[..., str | None]] = {
    "sub": lambda input: None if isinstance(input, Tensor) else "RsubBackward1",
    "pow": _pow,
    "remainder": lambda other: "RemainderBackward1" if isinstance(other, Tensor) else None,
    "clamp": _clamp,
    "matmul": _matmul,
    "prod": lambda dim: None if dim is None else "ProdBackward1",
    "trace": "TraceBackward0",
    "reshape": _reshape,
    "flatten": _reshape,
    "repeat": "RepeatBackward0",
    "tile": "RepeatBackward0",
    "roll": "RollBackward0",
    "tril": "TrilBackward0",
    "triu": "TriuBackward0",
    "diag": lambda input: "DiagEmbedBackward0" if input.ndim == 1 else "DiagonalBackward0_copy",
    "take": "TakeBackward0",
    "masked_select": "MaskedSelectBackward0",
    "scatter": lambda src: "ScatterBackward0" if isinstance(src, Tensor) else "ScatterBackward1",
    "scatter_add": "ScatterAddBackward0",
    "index_add": "IndexAddBackward0",
    "linear": _linear,
    "bilinear": lambda bias: "ViewBackward0" if bias is None else "AddBackward0",
    "glu": "GluBackward0",
    "prelu": "PreluKernelBackward0",
    "pad": _pad,
    "max_pool1d": "SqueezeBackward1",
    "max_pool2d": "MaxPool2DWithIndicesBackward0",
    "max_pool3d": "MaxPool3DWithIndicesBackward0",
    "avg_pool1d": "SqueezeBackward1",
    "avg_pool2d": "AvgPool2DBackward0",
    "avg_pool3d": "AvgPool3DBackward0",
    "adaptive_max_pool2d": "AdaptiveMaxPool2DBackward0",
    "adaptive_avg_pool2d": lambda out: (
        "MeanBackward1" if out._shape[-2:] == (1, 1) else "AdaptiveAvgPool2DBackward0"
    ),
    "group_norm": "NativeGroupNormBackward0",
    "instance_norm": "ViewBackward0",
    "rms_norm": "MulBackward0",
    "scaled_dot_product_attention": _attention,
    "pairwise_distance": "NormBackward1",
    "soft_margin_loss": "SoftMarginLossBackward0",
    "nll_loss": _nll_loss,
    "cross_entropy": _cross_entropy,
}


def labelled(operator: F) -> F:
    """`operator`, made to label its result if it is in the table."""
    label = LABELS.get(operator.__name__)
    if label is None:
        return operator
    parameters = tuple(inspect.signature(operator).parameters)
    needs = () if isinstance(label, str) else positional_names(label)
    if not set(needs) <= {*parameters, "out"}:  # another function of that name
        return operator

    @functools.wraps(operator)
    def call(*args: Any, **kwargs: Any) -> Any:
        out = operator(*args, **kwargs)
        if isinstance(out, Tensor) and out._edge is not None:
            given = dict(zip(parameters, args), **kwargs)
            if out is not given.get(parameters[0]):  # an operand that came back keeps its name
                given["out"] = out
                node = out._edge.node
                found = label if isinstance(label, str) else label(*map(given.get, needs))
                node.label = found or node.label
        return out

    return cast(F, call)
