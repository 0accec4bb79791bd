"""What a result's `grad_fn` is called, where PyTorch takes other steps than we do.

A node is named after its primitive: `mul` makes a `MulBackward0`. Tutorials print these names, so
this table gives PyTorch's wherever it differs. It changes what `grad_fn` and anomaly detection
show. Other errors, and `explain`, name the step that was really taken.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from reftorch.base import dtypes
from reftorch.compute.formula import positional_names
from reftorch.core.graph import clock
from reftorch.core.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])
Label = str | Callable[..., str | None]


def _matmul(input: Tensor, other: Tensor) -> str | None:
    if input.ndim > 2 or other.ndim > 2:
        return "UnsafeViewBackward0"
    ranks = len(input._shape), len(other._shape)
    return {(1, 1): "DotBackward0", (2, 1): "MvBackward0", (1, 2): "SqueezeBackward4"}.get(ranks)


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> str | None:
    if len(weight._shape) == 1 or (len(input._shape) == 2 and bias is not None):
        return None
    if bias is None:
        return _matmul(input, weight) or "MmBackward0"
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
    if len(input._shape) <= 2:
        return "NllLossBackward0"
    return "ViewBackward0" if out.ndim and input.ndim != 4 else "NllLoss2DBackward0"


def _cross_entropy(
    input: Tensor, target: Tensor, reduction: str | None, label_smoothing: float | None, out: Tensor
) -> str:
    if target._dtype.is_floating_point:
        return "DivBackward1" if reduction in (None, "mean") else "NegBackward0"
    return "AddBackward0" if label_smoothing else _nll_loss(input, out)


def _attention(query: Tensor, dropout_p: float | None) -> str:
    is_fused = query.ndim == 4 and not dropout_p
    return "ScaledDotProductFlashAttentionForCpuBackward0" if is_fused else "UnsafeViewBackward0"


def _extreme(name: str) -> Callable[..., str | None]:
    def label(dim: object, other: object) -> str | None:
        return None if other is not None else f"{name}Backward{int(dim is None)}"

    return label


def _transposed_convolution(input: Tensor, weight: Tensor) -> str | None:
    return "ConvolutionBackward0" if input.ndim == weight.ndim else None


def _interpolate(input: Tensor, mode: str | None, antialias: bool | None) -> str | None:
    kind = f"{(mode or 'nearest').title().replace('-', '')}{input.ndim - 2}D"
    return None if mode == "area" else f"Upsample{kind}{'Aa' if antialias else ''}Backward0"


def _recurrent_output(layer: Any, out: Tensor) -> str | None:
    if layer.batch_first:
        return f"TransposeBackward{0 if layer.mode == 'LSTM' else 1}"
    is_plain = out.dtype is dtypes.float32 and not (layer.proj_size or layer.bidirectional)
    if layer.mode == "LSTM" and is_plain:
        return "MkldnnRnnLayerBackward0"
    return None if layer.bidirectional else "StackBackward0"


def _recurrent_cell(mode: str, out: Tensor) -> str:
    last_step = {"RNN_TANH": "Tanh", "RNN_RELU": "Relu", "LSTM": "Mul", "GRU": "Add"}[mode]
    return f"{last_step}Backward0"


# These operators are made of several primitives, and PyTorch names the node after the operator.
_AFTER_THEMSELVES = """
    abs acosh add addbmm addmm addmv addr amin angle baddbmm bernoulli bmm complex cummax cummin
    dist div dot eq_ exponential_ gather ge_ gelu glu gt_ index_add index_select kthvalue
    le_ logaddexp logcumsumexp logit lt_ masked_scatter masked_select median mode mv nansum ne_
    normal_ pixel_shuffle pixel_unshuffle polar repeat roll scatter_add
    scatter_reduce sgn soft_margin_loss sort take topk trace tril triu uniform_ vdot zero_
"""

# By operator. A function names the arguments that it needs, or `out`; one left out comes as None.
# Where it returns None, the node keeps its own name.
GRAD_FN_NAMES: dict[str, Label] = {
    **{name: f"{name.title().replace('_', '')}Backward0" for name in _AFTER_THEMSELVES.split()},
    "sub": lambda input: "SubBackward0" if isinstance(input, Tensor) else "RsubBackward1",
    "fill_": lambda value: f"FillBackward{3 if isinstance(value, Tensor) else 2}",
    "normal": lambda mean, std: (
        f"NormalBackward{isinstance(mean, Tensor) + 2 * isinstance(std, Tensor)}"
    ),
    "random_": lambda bounds: f"RandomBackward{2 if bounds is None else 1}",
    "round": lambda decimals: f"RoundBackward{int(decimals is not None)}",
    "floor_divide": "DivBackward0",
    **{f"conv_transpose{n}d": _transposed_convolution for n in (1, 2, 3)},
    "square": "PowBackward0",
    "copy_": "CopyBackwards",
    "sum": lambda dim: None if dim is None else "SumBackward1",
    "mean": lambda dim: None if dim is None else "MeanBackward1",
    "max": _extreme("Max"),
    "min": _extreme("Min"),
    "squeeze": lambda dim: None if dim is None else "SqueezeBackward1",
    "vector_norm": "LinalgVectorNormBackward0",
    "cholesky": "LinalgCholeskyExBackward0",
    "solve": "LinalgSolveExBackward0",
    "solve_triangular": "LinalgSolveTriangularBackward0",
    "cross": "LinalgCrossBackward0",
    **dict.fromkeys(("dropout", "dropout1d", "dropout2d", "dropout3d"), "MulBackward0"),
    "unfold": lambda kernel_size: "Im2ColBackward0",
    "fold": "Col2ImBackward0",
    "interpolate": _interpolate,
    "pow": _pow,
    "remainder": lambda other: "RemainderBackward1" if isinstance(other, Tensor) else None,
    "clamp": _clamp,
    "matmul": _matmul,
    "prod": lambda dim: None if dim is None else "ProdBackward1",
    "reshape": _reshape,
    "flatten": _reshape,
    "tile": "RepeatBackward0",
    "diag": lambda input: "DiagEmbedBackward0" if input.ndim == 1 else "DiagonalBackward0_copy",
    "scatter": lambda src: "ScatterBackward0" if isinstance(src, Tensor) else "ScatterBackward1",
    "linear": _linear,
    "bilinear": lambda bias: "ViewBackward0" if bias is None else "AddBackward0",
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
    "nll_loss": _nll_loss,
    "cross_entropy": _cross_entropy,
    # For `name_grad_fn`
    "recurrent_output": _recurrent_output,
    "recurrent_state": "StackBackward0",
    "recurrent_cell": _recurrent_cell,
    "masked_assignment": "IndexPutBackward0",
    "packed_data": "PackPaddedSequenceBackward0",
    "padded_data": "CopySlices",
}


def with_grad_fn_name(name: str, body: F, signature: inspect.Signature) -> F:
    """`body`, made to name its result's node if it is in the table. `add_` counts as `add`."""
    label = GRAD_FN_NAMES.get(name) or GRAD_FN_NAMES.get(name.removesuffix("_"))
    needs = positional_names(label) if callable(label) else ()
    parameters = tuple(signature.parameters)
    if label is None or not set(needs) <= {*parameters, "out"}:  # another function of that name
        return body
    places = [(need, (*parameters, "out").index(need)) for need in needs]

    def named(*args: Any, **kwargs: Any) -> Any:
        start = next(clock)
        result = body(*args, **kwargs) if kwargs else body(*args)
        if type(result) is Tensor and result._edge is None:
            return result
        out = result[0] if isinstance(result, tuple) else result
        if not isinstance(out, Tensor) or out._edge is None or out._edge.node.birth < start:
            return result
        if out._view is None or not name.endswith("_"):  # a written view's node leads to its base
            given = []
            for need, place in places:
                given.append(
                    out if need == "out" else args[place] if place < len(args) else kwargs.get(need)
                )
            _name_node(out, label(*given) if callable(label) else label)
            if name in ("sub", "pow", "remainder") and args and not isinstance(args[0], Tensor):
                out._edge.node.starts_with_number = True
        return result

    return cast(F, named)


def name_grad_fn(name: str, out: Tensor, **arguments: Any) -> Tensor:
    """The same for a new tensor that is only a part of what the user gets."""
    label = GRAD_FN_NAMES[name]
    _name_node(out, label(out=out, **arguments) if callable(label) else label)
    return out


def _name_node(out: Tensor, label: str | None) -> None:
    if label is not None and out._edge is not None:
        out._edge.node.label = label
