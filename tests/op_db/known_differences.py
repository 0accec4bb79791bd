"""Where reftorch departs from PyTorch on the calls of `op_db`, and why.

A call that is listed here must still differ, and in the way that is listed.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import torch

from op_db.cases import Case, tensors_in


@dataclass(frozen=True)
class Known:
    entries: str  # their full names in `op_db`, with spaces between
    when: Callable[[Case], bool]
    symptom: str  # a regular expression, searched for in the description of the difference
    reason: str
    by_chance: bool = False  # a call may agree, as long as one of the entry's calls differs
    by_processor: bool = False  # PyTorch's own answer varies with the processor, and may agree

    def covers(self, entry, case):
        return entry.full_name in self.entries.split() and self.when(case)

    def explains(self, difference):
        return re.search(self.symptom, difference) is not None


def tensors(case):
    return tensors_in(torch, (case.args, case.kwargs))


def out_overlaps_an_input(case):
    out = case.kwargs.get("out")
    if out is None or 0 in out.stride():  # an expanded out is refused
        return False
    memory = {x.untyped_storage().data_ptr() for x in tensors_in(torch, case.args)}
    return out.untyped_storage().data_ptr() in memory


def out_is_wider(case):
    outs = tensors_in(torch, case.kwargs.get("out"))
    result = torch.int64 if case.name == "multinomial" else case.input.dtype
    return any(out.dtype == torch.float64 != result for out in outs)


def has_ties(case):
    return case.input.unique().numel() < case.input.numel()


def first_is_a_number(case):
    return not torch.is_tensor(case.input)


MISSING = [
    Known(
        "normal.number_mean",
        lambda case: "layout" in case.kwargs,
        "no attribute 'strided'",
        "All tensors are strided, and there is no layout argument to say so.",
    ),
    Known(
        "nn.functional.embedding",
        lambda case: case.kwargs.get("sparse", False),
        "raised NotImplementedError",
        "There are no sparse gradients.",
    ),
    Known(
        "scatter",
        lambda case: case.kwargs.get("reduce") == "multiply",
        "raised NotImplementedError",
        "PyTorch has deprecated this argument, and only its 'add' is supported.",
    ),
]

UNSPECIFIED = [
    Known(
        "nn.functional.scaled_dot_product_attention",
        lambda case: case.dtype == "float32",
        r"Max absolute difference among violations: (\S+e-06|[12]\.\d*e-05) ",
        "Scores reach the hundreds, and their rounding moves either library's result by 2e-5.",
        by_processor=True,
        by_chance=True,
    ),
    Known(
        "int",
        lambda case: not (case.input.double().abs() < 2**31).all(),
        "not equal result",
        "What a float becomes in an integer type that can't hold it depends on the processor.",
        by_processor=True,
        by_chance=True,
    ),
    Known(
        "sort topk",
        lambda case: case.kind == "sample" and not case.kwargs.get("stable") and has_ties(case),
        r"not equal result\[1\]",
        "PyTorch promises no order for the indices of equal values. Ours is stable.",
        by_chance=True,
    ),
    Known(
        "argsort",
        lambda case: not case.kwargs.get("stable") and has_ties(case),
        "not equal result",
        "PyTorch promises no order for the indices of equal values. Ours is stable.",
        by_chance=True,
    ),
]

QUIRKS = [
    Known(
        "nn.functional.hardsigmoid",
        lambda case: case.dtype == "float64" and (case.input.abs() < 3).any(),
        r"gradients\[0\].*relative difference among violations: 2\.98\d*e-08",
        "PyTorch's slope in float64 is 1/6 rounded to float32.",
    ),
    Known(
        "sum_to_size",
        lambda case: case.dtype == "bool" and case.input.ndim == 0,
        "'torch.bool'.* != .*'torch.int64'",
        "With nothing to add up, the input is returned. PyTorch does so too, except for 0-d.",
    ),
    Known(
        "nn.functional.batch_norm",
        lambda case: case.input.shape == (0,),
        "expected a batch and channels",
        "An input without channels is refused. PyTorch lets it pass if it is empty.",
    ),
]

MORE_LENIENT = [
    Known(
        "acosh asinh atanh",
        lambda case: case.kind == "in place" and case.input.requires_grad,
        "expected NotImplementedError.*got no error",
        "Every in-place operator has a derivative. PyTorch lacks these three.",
    ),
    Known(
        "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift "
        "pow remainder xlogy",
        lambda case: not tensors(case),
        "expected TypeError.*got no error",
        "Two numbers give a 0-d tensor, as they do in PyTorch's add and mul.",
    ),
    Known(
        "fmod",
        first_is_a_number,
        "expected TypeError.*got no error",
        "The first operand may be a number, as it may in remainder.",
    ),
    Known(
        "__radd__ __rmul__ __rand__ __ror__ __rxor__",
        first_is_a_number,
        "expected TypeError.*got no error",
        "The method is called on a number, which no operator of Python does.",
    ),
    Known(
        "__rsub__",
        first_is_a_number,
        "!= NotImplemented",
        "The method is called on a number, which no operator of Python does.",
    ),
    Known(
        "__rmod__ __rpow__",
        lambda case: not tensors(case),
        "!= NotImplemented",
        "The method is called on a number, which no operator of Python does.",
    ),
    Known(
        "cat gather masked_select take",
        out_overlaps_an_input,
        "expected RuntimeError.*got no error",
        "A result is complete before it is written to out, so out may overlap an input.",
        by_chance=True,
    ),
    Known(
        "aminmax gather multinomial",
        out_is_wider,
        "expected RuntimeError.*got no error",
        "Every operator casts its result to a wider out. In PyTorch only some do.",
    ),
]

OTHER_EXCEPTION = [
    Known(
        "amax amin aminmax",
        lambda case: case.input.ndim > 64,
        "expected RuntimeError.*got ValueError.*64",
        "Both libraries stop at 64 dimensions. Here it is NumPy that says so.",
    ),
    Known(
        "arange",
        lambda case: "out" in case.kwargs and case.args[2:] == (0.5,),
        "expected ValueError.*got RuntimeError",
        "A float range doesn't fit an integer out. PyTorch truncates the step, and refuses a 0.",
    ),
    Known(
        "nn.functional.adaptive_avg_pool2d nn.functional.adaptive_avg_pool3d "
        "nn.functional.adaptive_max_pool2d nn.functional.adaptive_max_pool3d",
        lambda case: case.kind == "error" and case.input.ndim == int(case.name[-2]),
        "expected ValueError.*got RuntimeError",
        "A wrong number of dimensions is always a RuntimeError. In PyTorch the class varies.",
    ),
    Known(
        "narrow",
        lambda case: case.kind == "error" and len(tensors(case)) > 1,
        "expected RuntimeError.*got (TypeError|no error)",
        "Whatever Python takes as an index serves as start, and anything else is a TypeError.",
    ),
]

KNOWN = [*MISSING, *UNSPECIFIED, *QUIRKS, *MORE_LENIENT, *OTHER_EXCEPTION]
