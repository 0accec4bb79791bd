"""Advice on dtypes and devices, for any operator."""

import functools
from collections.abc import Iterator

from reftorch.base import dtypes
from reftorch.base.promotion import promote_types
from reftorch.base.shapes import stretches_to
from reftorch.diagnostics.advice.call import Call, advises
from reftorch.diagnostics.advice.facts import cast, clashing_dims
from reftorch.dispatch.operands import common_dtype

NEED_FLOATS = ("mean", "std", "var", "norm", "softmax", "log_softmax", "gelu", "silu")


@advises()
def devices(call: Call) -> Iterator[str]:
    if call.kind != "device":
        return
    target = next(x.device for x in call.tensors.values() if x.device.type != "cpu")
    strays = [label for label, x in call.tensors.items() if x.device != target]
    if "weight" in strays:
        yield f'the layer is elsewhere: move the model with model.to("{target}")'
    elif strays:
        fix = f'{strays[0]} = {strays[0]}.to("{target}")'
        yield f"Tensor.to returns a copy and moves nothing: write {fix}"


@advises("matmul", "mm", "bmm", "mv", "dot")
def one_dtype(call: Call) -> Iterator[str]:
    """Shapes are checked first, so here only the dtypes are wrong."""
    common = functools.reduce(promote_types, [x.dtype for x in call.tensors.values()])
    narrower = [label for label, x in call.tensors.items() if x.dtype is not common]
    if call.kind == "dtype" and len(narrower) == 1:
        yield f"unlike + and *, a product doesn't promote: use {cast(narrower[0], common)}"


@advises(*NEED_FLOATS)
def floats(call: Call) -> Iterator[str]:
    x, dim = call["input"], call.arguments.get("dim")
    dim_exists = dim is None or (type(dim) is int and -max(x.ndim, 1) <= dim < max(x.ndim, 1))
    own_dtype = call.arguments.get("dtype") is None
    if call.kind == "dtype" and not x.is_floating_point() and dim_exists and own_dtype:
        yield f"use {cast('input', dtypes.get_default_dtype())}"


@advises("add_", "sub_", "mul_", "div_", "true_divide_", "pow_")
def in_place(call: Call) -> Iterator[str]:
    a, b = call["a"], call["b"]
    shape = getattr(b, "_shape", ())
    if call.kind == "dtype" and not a.is_floating_point() and stretches_to(shape, a._shape):
        common = common_dtype([a, b])
        wanted = common if common.is_floating_point else dtypes.get_default_dtype()
        yield f"a tensor keeps its dtype when written to: start from {cast('a', wanted)}"
    elif call.kind == "shape" and not clashing_dims([a._shape, shape]):
        yield "a tensor keeps its shape when written to: assign the result instead, as in a = a + b"


@advises("masked_fill", "masked_fill_", "where")
def masks(call: Call) -> Iterator[str]:
    label = "condition" if call.name == "where" else "mask"
    fits = not clashing_dims(x._shape for x in call.tensors.values())
    if call.name.endswith("_"):
        fits = stretches_to(call[label]._shape, call["input"]._shape)
    if call.kind == "dtype" and call[label].dtype is not dtypes.bool_ and fits:
        yield f"use {cast(label, dtypes.bool_)}"


@advises("getitem", "setitem")
def float_index(call: Call) -> Iterator[str]:
    indices = [x for label, x in call.tensors.items() if label.startswith("key")]
    if call.kind == "index" and any(x.is_floating_point() for x in indices):
        yield "convert the index with .long(), or with .bool() if it is a mask"


@advises("tensor", "as_tensor")
def list_of_tensors(call: Call) -> Iterator[str]:
    if call.kind == "value" and len(found := {x._shape for x in call.tensors.values()}) == 1:
        yield f"to join tensors of shape {found.pop()}, use torch.stack(data)"
