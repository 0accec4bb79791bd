"""Operator tests written as tables of expressions, such as "x.gather(1, index)".

An expression sees `torch`, `nan`, `inf`, `np` and the samples named below. Each library
evaluates it on its own copy of the samples.
"""

import math

import numpy as np
import pytest
import torch as pytorch

from oracle import agree, both_refuse, sample

NAN, INF = math.nan, math.inf
FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", *FLOATS]

# Irregular values of these shapes, in the dtype under test.
SHAPES = {
    "x": (3, 4),
    "y": (3, 4),
    "z": (3, 4),
    "row": (4,),
    "column": (3, 1),
    "vector": (3,),
    "square": (4, 4),
    "tall": (4, 2),
    "block": (2, 3, 4),
    "stack": (2, 4, 3),
    "point": (),
    "empty": (0, 4),
}
RANGES = {"positive": (0.5, 3.0), "fraction": (-0.9, 0.9)}  # of shape (3, 4)
# These values, in the dtype under test.
VALUES = {
    "ties": [[2, 0, 2, 1], [0, 0, 0, 0], [1, 3, 0, 3]],
    "odd": [[NAN, 1, NAN, -2], [INF, 0, -INF, 3], [-INF, -INF, -INF, -INF]],
}
# These values, in their own dtype.
INTEGERS = {
    "index": [[0, 2, 2, 1], [1, 1, 0, 2], [2, 0, 0, 0]],
    "shuffle": [[3, 0, 2, 1], [1, 2, 0, 3], [0, 1, 3, 2]],
    "picks": [2, 0, 2],
    "mask": [[True, False, False, True], [False] * 4, [True, True, False, True]],
}


class Samples(dict):
    """The names that an expression sees. A sample is made when it is first named."""

    def __init__(self, torch, dtype, grad):
        super().__init__(torch=torch, nan=NAN, inf=INF, np=np)
        self.torch, self.dtype, self.grad, self.leaves = torch, dtype, grad, []

    def __missing__(self, name):
        torch, seed = self.torch, sum(name.encode())
        if name in SHAPES:
            tensor = sample(torch, *SHAPES[name], dtype=self.dtype, seed=seed)
        elif name in RANGES:
            low, high = RANGES[name]
            tensor = sample(torch, 3, 4, dtype=self.dtype, seed=seed, low=low, high=high)
        elif name in VALUES:
            tensor = torch.tensor(VALUES[name]).to(getattr(torch, self.dtype))
        else:
            tensor = torch.tensor(INTEGERS[name])
        if self.grad and tensor.is_floating_point():
            self.leaves.append(tensor.requires_grad_())
        self[name] = tensor
        return tensor


def program(expression, dtype="float32"):
    return lambda torch: eval(expression, {}, Samples(torch, dtype, grad=False))


def _gradients(torch, outputs, inputs, create_graph=False):
    """The gradients under uneven weights, and those weights. No gradient counts as zeros."""
    outputs = [out for out in outputs if getattr(out, "requires_grad", False)]
    weights = [
        sample(torch, *out.shape, seed=seed, low=0.5).to(out.dtype).requires_grad_(create_graph)
        for seed, out in enumerate(outputs)
    ]
    found = [None] * len(inputs)
    if outputs:
        options = {"retain_graph": True, "create_graph": create_graph, "allow_unused": True}
        found = torch.autograd.grad(outputs, inputs, weights, **options)
    zeros = [torch.zeros_like(x) for x in inputs]
    return [zero if g is None else zero + g for zero, g in zip(zeros, found)], weights


def check(expression, dtype="float32", order=2, strides=False):
    """Both libraries give the same result, and the same derivatives up to `order`."""

    def run(torch):
        names = Samples(torch, dtype, grad=order > 0)
        result = eval(expression, {}, names)
        found = {"result": result}
        outputs = result if isinstance(result, (tuple, list)) else [result]
        if order >= 1:
            found["first"], _ = _gradients(torch, outputs, names.leaves)
        if order >= 2:
            first, weights = _gradients(torch, outputs, names.leaves, create_graph=True)
            found["recorded first"] = [grad.detach() for grad in first]
            found["second"], _ = _gradients(torch, first, [*names.leaves, *weights])
        return found

    agree(run)
    if strides:
        agree(program(expression, dtype), strides=True)


def check_refused(expression, unknown=None):
    both_refuse(program(expression), unknown)


def agree_or_both_refuse(run, note=""):
    """For sweeps, in which PyTorch decides which cases are valid."""
    try:
        run(pytorch)
        verify = agree
    except (RuntimeError, TypeError):
        verify = both_refuse
    try:
        verify(run)
    except BaseException as failure:
        failure.add_note(note)
        raise


def each(table):
    """Run a test on each expression of a table. Lines, and semicolons within them, divide it."""
    expressions = [part.strip() for line in table.splitlines() for part in line.split(";")]
    return pytest.mark.parametrize("expression", [text for text in expressions if text])
