"""Operators that work element by element: the path that `a + b` takes.

    @pointwise(promote=INT_TO_FLOAT, grad=lambda xp, grad, out: grad * out * (1 - out))
    def sigmoid(xp, input):
        return 1 / (1 + xp.exp(-input))

The function and its rules are formulas. A rule's parameters name what it needs: operands, or
`out`. A name that starts with an underscore is not published.
"""

import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any

from reftorch.base import dtypes, errors, shapes
from reftorch.base.dtypes import DType
from reftorch.base.layout import contiguous, contiguous_strides
from reftorch.base.memory_format import pointwise_strides
from reftorch.base.promotion import COMPARISON, SAME, Promotion, compute_and_result
from reftorch.base.shapes import Shape
from reftorch.compute import selection
from reftorch.compute.formula import Array, Formula, Namespace, flag_names, identity
from reftorch.core import transfer
from reftorch.core.history import Rule, record, will_record
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.declare import in_place_form, operator
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.operands import Operand, alike, as_operand, common_dtype

Derivative = Callable[..., Any]
EITHER = -1  # for `tensors`: any operand may be a number, but not all of them
POINTWISE: dict[str, "Pointwise"] = {}


def unchanged(xp: Namespace, grad: Array) -> Array:
    """The rule for an operand that the result follows one to one. It costs nothing."""
    return grad


def flat(xp: Namespace, grad: Array) -> Array:
    """The rule for an operand that, almost everywhere, doesn't move the result."""
    return xp.zeros_like(grad)


class Pointwise:
    def __init__(
        self,
        formula: Formula,
        promote: Promotion,
        accepts: Collection[DType],
        derivatives: Sequence[Derivative | None],
        node: str,
        tensors: int,
        kinked: bool,
    ) -> None:
        self.__name__ = formula.name.lstrip("_")
        self.__doc__ = formula.function.__doc__
        self.__module__ = formula.function.__module__
        self.formula = formula
        self.promote = promote
        self.accepts = accepts
        self.derivatives = derivatives
        self.as_they_are = [  # the dtypes that need no cast, on the way in or out
            dtype
            for dtype in (dtypes.float32, dtypes.float64)
            if dtype in accepts and compute_and_result(promote, dtype) == (dtype, dtype)
        ]
        self.on_complex: Callable[..., Tensor] | None = (
            None  # see `operators/complex_elementwise.py`
        )
        self.tensors = tensors
        self.node = f"{node or self.__name__.title().replace('_', '')}Backward0"
        kept = [formula.operands[position] for position in formula.kept]
        self.rules = {
            name: _rule(derivative, kept, kinked)
            for name, derivative in zip(formula.operands, derivatives)
            if derivative is not None
        }
        self.saves_input = any(formula.operands[0] in r.needs for r in self.rules.values())

    def __call__(self, *given: Any, **flags: Any) -> Tensor:
        if len(given) != len(self.formula.operands):
            bound = self.__signature__.bind(*given, **flags)
            given, flags = bound.args, bound.kwargs
        arrays, like = alike(self.__name__, given)
        if like is None or like.dtype not in self.as_they_are:
            return self._reconciled(given, flags)
        array = like._backend.run(self.formula, arrays, like.dtype, like.dtype, flags)
        return self._recorded(wrap(array, like.dtype, like._backend), given, flags)

    def _reconciled(self, given: Sequence[Any], flags: dict[str, Any]) -> Tensor:
        """The call for operands that may differ in device, dtype, shape or strides."""
        name = self.__name__
        operands = transfer.meet(name, [as_operand(name, value) for value in given])
        tensors = [operand for operand in operands if isinstance(operand, Tensor)]
        if not tensors and self.tensors == EITHER:
            raise errors.argument(name, "at least one operand must be a tensor")
        backend = tensors[0]._backend if tensors else selection.host()
        common = self._common_dtype(operands)
        if common not in self.accepts:
            if common.is_complex and self.on_complex:
                return self.on_complex(*operands, **flags)
            raise errors.dtype_not_implemented(name, common)
        shape = shapes.broadcast_all(name, [tensor._shape for tensor in tensors])

        compute, result = compute_and_result(self.promote, common)
        loaded = self._rounded(operands, common) if common in dtypes.HALVES else operands
        arrays = [operand._array if isinstance(operand, Tensor) else operand for operand in loaded]
        array = backend.run(self.formula, arrays, compute, result, flags)
        out = wrap(array, result, backend, result_strides(shape, operands))
        return self._recorded(out, operands, flags)

    def _recorded(self, out: Tensor, operands: Sequence[Operand], flags: dict[str, Any]) -> Tensor:
        if self.rules and will_record(*operands) and out.dtype.is_inexact:
            arguments = dict(zip(self.formula.operands, operands), flags=flags)
            record(self.node, out, self.rules, arguments)
        return out

    def __reduce__(self) -> str:
        """Like a function, it is pickled by its name, and never copied."""
        return self.formula.name

    def _common_dtype(self, operands: Sequence[Operand]) -> DType:
        if self.formula.kept:
            operands = [
                x for position, x in enumerate(operands) if position not in self.formula.kept
            ]
        return common_dtype(operands)

    def _rounded(self, operands: Sequence[Operand], half: DType) -> list[Operand]:
        """16-bit floats are computed in float32, but other operands become 16-bit floats first.

        Single numbers keep their precision, except where `x == 0.1` must hold for a stored 0.1.
        """
        rounded: list[Operand] = []
        for position, operand in enumerate(operands):
            if isinstance(operand, Tensor):
                exact = not operand._shape and self.promote is not COMPARISON
                if not exact and position not in self.formula.kept:
                    operand = transfer.cast(operand, half)
            elif self.promote is COMPARISON:
                operand = float(selection.host().run(identity, [operand], dtypes.float32, half))
            rounded.append(operand)
        return rounded

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        parameters = list(inspect.signature(self.formula.function).parameters.values())[1:]
        for position in range(len(self.formula.operands)):
            kind = Tensor if position < self.tensors else Operand
            parameters[position] = parameters[position].replace(annotation=kind)
        return inspect.Signature(parameters, return_annotation=Tensor)


def result_strides(shape: Shape, operands: Sequence[Operand]) -> Shape | None:
    for operand in operands:
        if isinstance(operand, Tensor) and operand._strides is not None:
            layouts = [x._layout if isinstance(x, Tensor) else contiguous(()) for x in operands]
            strides = pointwise_strides(shape, tuple(layouts))
            return None if strides == contiguous_strides(shape) else strides
    return None


def _rule(derivative: Derivative, keep: Collection[str], kinked: bool) -> Rule:
    if derivative is unchanged:
        return Rule(functools.wraps(unchanged)(lambda grad: grad))
    formula, wanted_flags = Formula(derivative, keep), flag_names(derivative)

    def apply(grad: Tensor, *saved: Operand, **flags: Any) -> Any:
        result = evaluate(formula, grad, *saved, **flags)
        return _also_depending_on(result, saved[0]) if kinked and will_record(saved[0]) else result

    def with_flags(grad: Tensor, flags: dict[str, Any], *saved: Operand) -> Any:
        return apply(grad, *saved, **{name: flags[name] for name in wanted_flags})

    function: Derivative = apply if kinked else functools.partial(evaluate, formula)
    needs = formula.operands[1:]
    if wanted_flags:
        function, needs = with_flags, ("flags", *needs)
    return Rule(functools.wraps(derivative)(function), needs)  # so `explain.trace` finds its source


def pointwise(
    *aliases: str,
    promote: Promotion = SAME,
    accepts: Collection[DType] = dtypes.ALL,
    grad: Derivative | Sequence[Derivative | None] = (),
    keep: Collection[str] = (),
    node: str = "",
    in_place: bool = True,
    tensors: int = 1,
    kinked: bool = False,
) -> Callable[[Callable[..., Array]], Callable[..., Tensor]]:
    """Declare a pointwise operator.

    `accepts` lists the dtypes that its operands may meet in. `grad` has a rule for each operand.
    The operands named in `keep` take no part in promotion. `node` overrides its `grad_fn`'s name.
    Users must pass tensors for the first `tensors` operands, and may pass numbers for the rest.
    A `kinked` function is made of straight pieces: its second derivative exists, and is zero.
    """

    def decorate(function: Callable[..., Array]) -> Callable[..., Tensor]:
        derivatives = [grad] if callable(grad) else grad
        declared = Pointwise(
            Formula(function, keep), promote, accepts, derivatives, node, tensors, kinked
        )
        POINTWISE[function.__name__] = declared
        if not function.__name__.startswith("_"):
            operator(*aliases, in_place=in_place, saves_input=declared.saves_input)(declared)
        return declared

    return decorate


def inplace_of(declared: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The in-place form of an unpublished pointwise operator."""
    assert isinstance(declared, Pointwise)
    return in_place_form(declared, declared.saves_input)


@pointwise(grad=(unchanged, flat), node="Kink")
def _also_depending_on(xp: Namespace, slope: Array, x: Array) -> Array:
    """A rule that only compares x leaves no trace of it in the graph. This adds one."""
    return slope
