"""Derivatives of a function at a point, all built from backward passes.

Inputs, outputs and `v` are each a tensor or a tuple of tensors, and results are nested alike.
With `create_graph` the results can be differentiated again. A derivative that is zero because
nothing connects an output to an input is an error if `strict`.
"""

from collections.abc import Callable, Sequence
from typing import Any

from reftorch.autograd.gradients import grad
from reftorch.base import errors
from reftorch.base.frames import entry_point
from reftorch.core.grad_mode import enable_grad
from reftorch.core.tensor import Tensor
from reftorch.operators.creation import ones_like, zeros_like
from reftorch.operators.joining import stack

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Tensors = Tensor | tuple[Tensor, ...]
Function = Callable[..., Any]


class _Call:
    """One call of a user's function, recorded from inputs of its own."""

    def __init__(
        self, name: str, func: Function, inputs: Tensors, create_graph: bool, strict: bool
    ) -> None:
        self.name, self.create_graph, self.strict, self.given = name, create_graph, strict, inputs
        # A view is a new tensor, so one that is passed twice gets two separate derivatives.
        self.inputs = [
            x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_()
            for x in self.listed("inputs", inputs)
        ]
        self.result = func(*self.inputs)
        self.outputs = self.listed("the function's result", self.result)

    def listed(self, what: str, value: Any) -> tuple[Tensor, ...]:
        values = value if isinstance(value, tuple) else (value,)
        for item in values:
            if not isinstance(item, Tensor):
                problem = f"{what} must be a Tensor or a tuple of them, not {type(item).__name__}"
                raise errors.argument(self.name, problem)
        return values

    def vector(self, v: Tensors | None, like: Sequence[Tensor]) -> Sequence[Tensor]:
        """`v`, which must have the shapes of `like`. For a single number it may be left out."""
        shapes = [x._shape for x in like]
        if v is None and len(like) == 1 and like[0].numel() == 1:
            return [ones_like(like[0])]
        parts = () if v is None else self.listed("v", v)
        if [part._shape for part in parts] != shapes:
            given = [part._shape for part in parts] or None
            raise errors.shape(self.name, f"v needs tensors of the shapes {shapes}, got {given}")
        return parts

    def pull_back(
        self,
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
        v: Sequence[Tensor],
        record: bool = False,
    ) -> list[Tensor]:
        """`v @ J`, where J is the Jacobian of `outputs` by `inputs`."""
        record = record or self.create_graph
        live = [(out, seed) for out, seed in zip(outputs, v) if out.requires_grad]
        grads: Sequence[Tensor | None] = [None] * len(inputs)
        if live:
            roots, seeds = zip(*live)
            grads = grad(roots, inputs, seeds, True, create_graph=record, allow_unused=True)
        unconnected = any(g is None or (record and not g.requires_grad) for g in grads)
        if self.strict and (unconnected or len(live) < len(outputs)):
            problem = "an output or its derivative is independent of an input, and strict=True"
            raise errors.autograd(f"{self.name}: {problem}", "strict=False gives zeros for it")
        return [zeros_like(x) if g is None else g for x, g in zip(inputs, grads)]

    def push_forward(self, outputs: Sequence[Tensor], v: Sequence[Tensor]) -> list[Tensor]:
        """`J @ v`. The map from u to `u @ J` is linear, and this is `v` pulled back along it."""
        u = [_probe_for(output) for output in outputs]
        return self.pull_back(self.pull_back(outputs, self.inputs, u, record=True), u, v)

    def gradient(self) -> list[Tensor]:
        """The first derivatives of a function that returns one number, ready for the second."""
        if not isinstance(self.result, Tensor) or self.result.numel() != 1:
            problem = "the function must return a single tensor with one element"
            raise errors.runtime(self.name, problem, "reduce its result with sum() or mean()")
        return self.pull_back(self.outputs, self.inputs, [ones_like(self.result)], record=True)

    def blocks(self, output: Tensor) -> Any:
        """The Jacobian of one output by each input, from a backward pass for each element."""
        if output.dtype.is_complex:
            hint = "return torch.view_as_real(...) of it, for the derivatives of both parts"
            raise errors.autograd(f"{self.name}: a complex result has no real Jacobian", hint)
        rows = []
        for position in range(output.numel()):
            unit = output.new_zeros(output.numel())
            unit[position] = 1
            rows.append(self.pull_back([output], self.inputs, [unit.view(output._shape)]))
        columns = [stack(column) for column in zip(*rows)] or [x.new_zeros(0) for x in self.inputs]
        blocks = [c.view((*output._shape, *x._shape)) for c, x in zip(columns, self.inputs)]
        return self.nested(blocks, self.given)

    def nested(self, values: Sequence[Any], like: Tensors) -> Any:
        if not self.create_graph:
            values = [x.detach() if isinstance(x, Tensor) else x for x in values]
        return tuple(values) if isinstance(like, tuple) else values[0]

    def with_result(self, product: Sequence[Tensor], like: Tensors) -> tuple[Any, Any]:
        return self.nested(self.outputs, self.result), self.nested(product, like)


def _probe_for(output: Tensor) -> Tensor:
    probe = zeros_like(output)
    return (probe if probe.dtype.is_inexact else probe.float()).requires_grad_()


@entry_point
@enable_grad()
def vjp(
    func: Function,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The result of `func`, and `v @ J` for its Jacobian J. `v` is shaped like the result."""
    call = _Call("vjp", func, inputs, create_graph, strict)
    product = call.pull_back(call.outputs, call.inputs, call.vector(v, call.outputs))
    return call.with_result(product, inputs)


@entry_point
@enable_grad()
def jvp(
    func: Function,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The result of `func`, and `J @ v` for its Jacobian J. `v` is shaped like the inputs."""
    call = _Call("jvp", func, inputs, create_graph, strict)
    product = call.push_forward(call.outputs, call.vector(v, call.inputs))
    return call.with_result(product, call.result)


@entry_point
@enable_grad()
def vhp(
    func: Function,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The result of `func`, a single number, and `v @ H` for its Hessian H."""
    call = _Call("vhp", func, inputs, create_graph, strict)
    product = call.pull_back(call.gradient(), call.inputs, call.vector(v, call.inputs))
    return call.with_result(product, inputs)


@entry_point
@enable_grad()
def hvp(
    func: Function,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The result of `func`, and `H @ v`. For a smooth function `vhp` gives the same, sooner."""
    call = _Call("hvp", func, inputs, create_graph, strict)
    product = call.push_forward(call.gradient(), call.vector(v, call.inputs))
    return call.with_result(product, inputs)


@entry_point
@enable_grad()
def jacobian(
    func: Function,
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """For each output and each input, the derivatives in the shape (*output.shape, *input.shape).

    `vectorize` and `strategy` are hints about speed.
    """
    _check_hints("jacobian", strict, vectorize, strategy)
    call = _Call("jacobian", func, inputs, create_graph, strict)
    return call.nested([call.blocks(output) for output in call.outputs], call.result)


@entry_point
@enable_grad()
def hessian(
    func: Function,
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The `jacobian` of the gradient of `func`, which returns a single number."""
    _check_hints("hessian", strict, vectorize, outer_jacobian_strategy)
    call = _Call("hessian", func, inputs, create_graph, strict)
    return call.nested([call.blocks(slope) for slope in call.gradient()], inputs)


def _check_hints(name: str, strict: bool, vectorize: bool, strategy: str) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        problem = f"the strategy must be 'reverse-mode' or 'forward-mode', not {strategy!r}"
        raise errors.assertion(name, problem)
    if strategy == "forward-mode" and not vectorize:
        raise errors.unsupported(name, "the 'forward-mode' strategy needs vectorize=True")
    if strict and vectorize:
        raise errors.runtime(name, "strict=True can't be combined with vectorize=True")
