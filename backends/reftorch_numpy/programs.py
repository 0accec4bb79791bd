"""A formula as a list of NumPy calls, each of which is told where to put its result.

Called as it is, a formula makes a temporary at every step, and the last is then copied into place.
Knowing all the steps beforehand, we let each overwrite a temporary that is finished with, and let
the last write straight into the result:

    x / (1 + exp(-x))       t = negative(x);  exp(t, out=t);  add(1, t, out=t)
                            divide(x, t, out=result)

The steps are found by calling the formula on `Value`s, which record what is done to them.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from reftorch.base.shapes import Shape
from reftorch.compute.formula import Array, Formula
from reftorch_numpy import halves
from reftorch_numpy.formula_namespace import XP, NumpyFormulaNamespace

NumpyDType = np.dtype[Any]
Signature = tuple[NumpyDType, Shape]  # in the shape, 2 stands for any size but 1

_TAKING_OUT = (halves.astype, XP.where, XP.clip, XP.maximum, XP.minimum)  # as every ufunc does


class Value(NDArrayOperatorsMixin):
    """An array that a program holds. A tiny `sample` shows its dtype, and where it is broadcast."""

    def __init__(self, program: "Program", sample: Any) -> None:
        self.program, self.sample, self.number = program, sample, len(program.values)
        self.dtype = getattr(sample, "dtype", None)
        program.values.append(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None) -> Any:
        return self.program.record(ufunc, *inputs)


class Step:
    def __init__(self, function: Callable[..., Any], inputs: list[int], result: int) -> None:
        self.function, self.inputs, self.result = function, inputs, result
        self.into: int | None = None  # the array that it overwrites
        self.finished: list[int] = []  # the temporaries that no later step reads


class _Recorder:
    """The `xp` of a formula that is being traced."""

    erf = NumpyFormulaNamespace.erf  # whose own steps are recorded

    def __init__(self, program: "Program") -> None:
        self._program = program

    def __getattr__(self, name: str) -> Any:
        member = halves.astype if name == "astype" else getattr(XP, name)
        is_function = callable(member) and not isinstance(member, type)
        return functools.partial(self._program.record, member) if is_function else member


class Program:
    """Arrays go by number: first the operands, and then what the steps use and make."""

    def __init__(self, signatures: Sequence[Signature]) -> None:
        self.values: list[Value] = []
        self.steps: list[Step] = []
        self.operands = [Value(self, np.ones(shape, dtype)) for dtype, shape in signatures]
        self.results: list[Value] = []
        self.is_tuple = False

    def __call__(self, operands: Sequence[Array], results: Sequence[Array]) -> None:
        arrays = [*operands, *[value.sample for value in self.values[len(operands) :]]]
        for value, array in zip(self.results, results):
            arrays[value.number] = array
        for step in self.steps:
            inputs = [arrays[number] for number in step.inputs]
            if step.into is None:
                arrays[step.result] = step.function(*inputs)
            else:
                arrays[step.result] = step.function(*inputs, out=arrays[step.into])
            for number in step.finished:
                arrays[number] = None

    def record(self, function: Callable[..., Any], *given: Any, **named: Any) -> Any:
        if not any(isinstance(x, Value) for x in given):  # such as `isdtype`
            return function(*given, **named)
        function = functools.partial(function, **named) if named else function
        inputs = [x if isinstance(x, Value) else Value(self, x) for x in given]
        result = Value(self, function(*[x.sample for x in inputs]))
        self.steps.append(Step(function, [x.number for x in inputs], result.number))
        if any(np.may_share_memory(result.sample, x.sample) for x in inputs):  # such as `real`
            self.steps[-1].function = lambda *arrays: np.array(function(*arrays))
        return result

    def store(self, outputs: list[Value], dtype: NumpyDType, overlaps: Sequence[Shape]) -> None:
        """Send each output to its result, which may overlap some operands."""
        overwritten = {number for operands in overlaps for number in operands}
        outputs = [self.record(np.array, x) if x.number in overwritten else x for x in outputs]
        for output, operands in zip(outputs, overlaps or [()] * len(outputs)):
            result = Value(self, np.empty_like(output.sample, dtype))
            self.results.append(result)
            if output.dtype != dtype or not self._can_be_made_in_place(output, operands):
                output = self.record(halves.astype, output, dtype)
            self._maker(output).into = result.number

    def reuse_temporaries(self) -> None:
        last_reader = {number: step for step in self.steps for number in step.inputs}
        for temporary in [step.result for step in self.steps if step.into is None]:
            if reader := last_reader.get(temporary):
                reader.finished.append(temporary)
                old, new = self.values[temporary].sample, self.values[reader.result].sample
                fits = old.ndim and (old.dtype, old.shape) == (new.dtype, new.shape)
                if fits and _is_unplaced(reader):
                    reader.into = temporary

    def _can_be_made_in_place(self, output: Value, overwritten: Shape) -> bool:
        for position, step in enumerate(self.steps):
            if step.result == output.number:
                read_later = {n for later in self.steps[position + 1 :] for n in later.inputs}
                return _is_unplaced(step) and read_later.isdisjoint(overwritten)
        return False

    def _maker(self, value: Value) -> Step:
        return next(step for step in self.steps if step.result == value.number)


def _is_unplaced(step: Step) -> bool:
    takes_out = isinstance(step.function, np.ufunc) or step.function in _TAKING_OUT
    return takes_out and step.into is None


@functools.lru_cache(maxsize=1024)
def trace(
    formula: Formula,
    signatures: tuple[Signature, ...],
    working: NumpyDType,
    stored: NumpyDType,
    flags: tuple[tuple[str, Any], ...],
    overlaps: tuple[Shape, ...],
) -> Program:
    """`overlaps` says, for each result that the caller brings, which operands share its memory."""
    program = Program(signatures)
    xp = _Recorder(program)
    loaded = [
        x if x.dtype == working or x.number in formula.kept else xp.astype(x, working)
        for x in program.operands
    ]
    returned = formula.function(xp, *loaded, **dict(flags))
    program.is_tuple = isinstance(returned, tuple)
    program.store(list(returned) if program.is_tuple else [returned], stored, overlaps)
    program.reuse_temporaries()
    return program
