"""Random tensors. They are drawn on the host and then uploaded, so every backend gets the same.

Under `REFTORCH_RNG=device`, uniform, normal and Bernoulli draws are made where the tensor is.
"""

import math
from typing import Any

import numpy as np

from reftorch.base import dtypes, errors, shapes
from reftorch.base.dtypes import DType
from reftorch.base.layout import dimension_order
from reftorch.base.shapes import Shape
from reftorch.compute import selection, threefry
from reftorch.compute.backend import HostArray
from reftorch.compute.formula import Formula
from reftorch.core import generator as draws
from reftorch.core import transfer, writes
from reftorch.core.generator import Generator, stream
from reftorch.core.history import Rule, record, will_record
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.declare import FUNCTIONS, Out, check_write, function, method, operator
from reftorch.dispatch.operands import Operand, as_number, as_operand, check_floating, check_real
from reftorch.operators.creation import Sizes, as_leaf, empty, from_host, zeros_like
from reftorch.operators.host import to_host

# A draw is not a differentiable function of anything.
_NO_GRADIENT = Rule(zeros_like)


def _memory_order(tensor: Tensor) -> Shape:
    return dimension_order(tensor.stride()) if tensor._strides else tuple(range(tensor.ndim))


def _fill(name: str, self: Tensor, drawn: HostArray) -> Tensor:
    """Overwrite `self` with a flat array of draws, in the order in which it lies in memory."""
    order = _memory_order(self)
    values = drawn.reshape([self._shape[dim] for dim in order])
    values = values.transpose(shapes.inverse_permutation(order))
    return _overwrite(name, self, from_host(values, self.dtype, self._backend))


def _on_device(
    sampler: Formula, like: Tensor, dtype: DType, generator: Generator, *parameters: float
) -> Tensor:
    """Draws of `dtype` that `like`'s own device makes, in the order in which `like` lies."""
    backend, xp, order = like._backend, like._backend.xp, _memory_order(like)
    compute = dtypes.float64 if dtype is dtypes.float64 else dtypes.float32
    key = draws.key(generator)
    drawn = threefry.draw(backend, sampler, like.numel(), key, parameters, compute, dtype)
    values = xp.reshape(drawn, tuple([like._shape[dim] for dim in order]))
    return wrap(xp.permute_dims(values, shapes.inverse_permutation(order)), dtype, backend)


def _overwrite(name: str, self: Tensor, result: Tensor) -> Tensor:
    if check_write(name, self, ()):
        record(f"{name[:-1].title()}Backward0", result, {"self": _NO_GRADIENT}, {"self": self})
    writes.assign(self, result)
    return self


# Filling a tensor


@method()
def uniform_(
    self: Tensor, from_: float = 0, to: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with numbers spread evenly from `from_` up to but excluding `to`."""
    if self.dtype.is_complex:
        uniform_(FUNCTIONS["view_as_real"](self), from_, to, generator=generator)
        return self
    check_floating("uniform_", self)
    low, high, largest = as_number("uniform_", from_), as_number("uniform_", to), _max(self.dtype)
    if not -largest <= low <= high <= largest or high - low > largest:
        raise errors.runtime("uniform_", f"[{low}, {high}) is not a range within {self.dtype}")
    generator, excluded = stream("uniform_", generator), _rounded(np.array(high), self.dtype)
    if draws.draws_on_device():
        drawn = _on_device(threefry.uniform, self, self.dtype, generator, low, high)
        return _overwrite("uniform_", self, drawn.masked_fill(drawn >= float(excluded), low))
    unit = draws.uniforms(generator, self.numel(), self.dtype)
    start, end = unit.dtype.type(low), unit.dtype.type(high)
    values = _rounded(unit * np.float64(end - start) + start, self.dtype)
    values[values == excluded] = start
    return _fill("uniform_", self, values)


def _max(dtype: DType) -> float:
    return dtypes.finfo(dtype).max


def _rounded(values: HostArray, dtype: DType) -> HostArray:
    rounded: HostArray = from_host(values, dtype, selection.host())._array
    return rounded


@method()
def normal_(
    self: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with draws from a normal distribution."""
    if self.dtype.is_complex:  # the two parts share the variance
        normal_(FUNCTIONS["view_as_real"](self), mean, std / math.sqrt(2), generator=generator)
        return self
    check_floating("normal_", self)
    mean, std = float(as_number("normal_", mean)), float(as_number("normal_", std))
    if not std >= 0:
        raise errors.runtime("normal_", f"std cannot be negative, got {std}")
    generator, count = stream("normal_", generator), self.numel()
    if draws.draws_on_device():
        drawn = _on_device(threefry.normal, self, self.dtype, generator, mean, std)
        return _overwrite("normal_", self, drawn)
    if count >= draws.NORMAL_BLOCK and self.is_contiguous():
        standard = draws.normals_in_blocks(generator, count, self.dtype)
    else:
        standard = draws.normals_in_pairs(generator, count)
    with np.errstate(all="ignore"):
        return _fill("normal_", self, standard * std + mean)


@method()
def bernoulli_(self: Tensor, p: Operand = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones, with probability `p`, and otherwise zeros."""
    check_real("bernoulli_", self)
    p, generator = as_operand("bernoulli_", p), stream("bernoulli_", generator)
    if isinstance(p, Tensor):
        check_floating("bernoulli_", p)
        p = p.detach().expand(self._shape)
    if draws.draws_on_device():
        return _overwrite("bernoulli_", self, _coins_on_device(self, p, generator))
    chance: Any = p
    precision = dtypes.float64
    if isinstance(p, Tensor):
        chance, precision = to_host(p).transpose(_memory_order(self)).ravel(), p.dtype
    _check_chance(chance)
    return _fill("bernoulli_", self, draws.uniforms(generator, self.numel(), precision) < chance)


def _check_chance(p: Any) -> None:
    is_valid = (p >= 0) & (p <= 1)
    if not (is_valid if isinstance(is_valid, bool) else is_valid.all()):
        raise errors.runtime("bernoulli_", "a probability must lie between 0 and 1")


def _coins_on_device(like: Tensor, p: Any, generator: Generator) -> Tensor:
    _check_chance(p)
    if isinstance(p, Tensor):
        unit = _on_device(threefry.uniform, like, dtypes.float32, generator, 0, 1)
        heads = unit < p.to(like.device)
    else:
        heads = _on_device(threefry.bernoulli, like, dtypes.bool_, generator, p)
    return transfer.cast(heads, like.dtype)


@method()
def exponential_(self: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with draws from the exponential distribution of rate `lambd`."""
    rate = as_number("exponential_", lambd)
    if not self.dtype.is_floating_point:
        raise errors.dtype("exponential_", f"needs a floating-point tensor, not {self.dtype}")
    if not rate > 0:
        raise errors.runtime("exponential_", f"lambd must be positive, got {rate}")
    drawn = draws.exponentials(stream("exponential_", generator), self.numel())
    return _fill("exponential_", self, drawn / rate)


@method()
def random_(
    self: Tensor, *bounds: int | None, to: int | None = None, generator: Generator | None = None
) -> Tensor:
    """Fill with whole numbers: `random_(to)`, or `random_(from, to)`, which excludes `to`.

    Without a `to`, they go as far as the dtype can count.
    """
    check_real("random_", self)
    given = bounds if to is None else (*bounds, to)
    if len(given) > 2:
        raise errors.argument("random_", f"takes at most two bounds, got {len(given)}")
    least, most = _whole_range(self.dtype)
    start, stop = given if len(given) == 2 else (0, given[0] if given else None)
    low = shapes.integer("random_", "from", start)
    high = most + 1 if stop is None else shapes.integer("random_", "to", stop)
    if low >= high:
        raise errors.runtime("random_", f"the range from {low} to {high} is empty")
    if self.dtype.is_floating_point:
        least, most = -_max(self.dtype), _max(self.dtype)
    if low < least or high - 1 > most:
        raise errors.runtime("random_", f"the range from {low} to {high} overflows {self.dtype}")
    long = high - low >= 2**28 if given else self.dtype.itemsize == 8
    drawn = draws.integers(stream("random_", generator), self.numel(), low, high - low, long)
    return _fill("random_", self, drawn)


def _whole_range(dtype: DType) -> tuple[Any, Any]:
    """The least and the most that `dtype` can count to, without skipping a number."""
    if dtype.is_floating_point:
        most = int(2 / dtypes.finfo(dtype).eps)
        return -most, most
    return (0, 1) if dtype is dtypes.bool_ else (dtypes.iinfo(dtype).min, dtypes.iinfo(dtype).max)


# New tensors. Their options are those of `full` and `full_like`.


@function(out=Out.SETS_DTYPE)
def rand(
    *size: Sizes, generator: Generator | None = None, requires_grad: bool = False, **options: Any
) -> Tensor:
    """Numbers spread evenly over [0, 1)."""
    return as_leaf(uniform_(empty(*size, **options), generator=generator), requires_grad)


@function()
def rand_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """`rand`, with the shape, dimension order, dtype and device of `input`."""
    return as_leaf(uniform_(zeros_like(input, **options), generator=generator), requires_grad)


@function(out=Out.SETS_DTYPE)
def randn(
    *size: Sizes, generator: Generator | None = None, requires_grad: bool = False, **options: Any
) -> Tensor:
    """Draws from the standard normal distribution."""
    return as_leaf(normal_(empty(*size, **options), generator=generator), requires_grad)


@function()
def randn_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """`randn`, with the shape, dimension order, dtype and device of `input`."""
    return as_leaf(normal_(zeros_like(input, **options), generator=generator), requires_grad)


@function(out=Out.SETS_DTYPE)
def randint(
    *args: Any,
    generator: Generator | None = None,
    dtype: DType | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """`randint(low=0, high, size)`: whole numbers from `low` up to but excluding `high`."""
    low, high, size = _after_optional_low("randint", args, options, "high", "size")
    if not isinstance(size, (tuple, list)):
        raise errors.wrong_type("randint", "size", "a tuple of integers", size)
    out = empty(size, dtype=dtype or dtypes.int64, **options)
    return as_leaf(random_(out, low, high, generator=generator), requires_grad)


@function()
def randint_like(
    input: Tensor,
    *args: int,
    generator: Generator | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """`randint_like(input, low=0, high)`: `randint`, in the shape, dtype and device of `input`."""
    low, high = _after_optional_low("randint_like", args, options, "high")
    out = zeros_like(input, **options)
    return as_leaf(random_(out, low, high, generator=generator), requires_grad)


def _after_optional_low(
    name: str, args: tuple[Any, ...], options: dict[str, Any], *required: str
) -> list[Any]:
    """`low` and the `required` arguments, of which any may have come by keyword."""
    given = [*args, *[options.pop(key) for key in ("low", *required) if key in options]]
    if len(given) not in (len(required), len(required) + 1):
        raise errors.argument(name, f"expected the arguments low=0, {', '.join(required)}")
    return given if len(given) > len(required) else [0, *given]


@function(out=Out.SETS_DTYPE)
def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """The numbers from 0 to n - 1, shuffled."""
    out = empty(n, dtype=dtype or dtypes.int64, **options)
    check_real("randperm", out)
    if out.numel() - 1 > _whole_range(out.dtype)[1]:
        raise errors.runtime("randperm", f"{out.dtype} cannot count to {n}")
    order = draws.permutation(stream("randperm", generator), out.numel())
    return as_leaf(_fill("randperm", out, np.array(order)), requires_grad)


@function()
def normal(
    mean: Operand = 0.0,
    std: Operand = 1.0,
    size: Sizes | None = None,
    *,
    generator: Generator | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """Normal draws: one for each element of `mean` and `std`, or `size` of them for two numbers."""
    if size is not None:
        out = empty(size, **options).normal_(
            as_number("normal", mean), as_number("normal", std), generator=generator
        )
        return as_leaf(out, requires_grad)
    given = transfer.meet("normal", [as_operand("normal", mean), as_operand("normal", std)])
    tensors = [value for value in given if isinstance(value, Tensor)]
    if not tensors or options or requires_grad:
        raise errors.argument("normal", "expected numbers with a size, or tensors and no options")
    center, spread = (value.detach() if isinstance(value, Tensor) else value for value in given)
    shape = shapes.broadcast_all("normal", [tensor._shape for tensor in tensors])
    out = tensors[0].new_empty(shape)
    if not isinstance(spread, Tensor):
        normal_(out, 0, spread, generator=generator)
    elif (spread >= 0).all():
        normal_(out, generator=generator).mul_(spread)
    else:
        raise errors.runtime("normal", "std cannot be negative")
    return _depending_on("NormalBackward0", out.add_(center), *tensors)


@operator()
def bernoulli(
    input: Tensor, p: float | None = None, *, generator: Generator | None = None
) -> Tensor:
    """Ones and zeros. `input` holds the probability of each one, unless `p` gives it for all."""
    out = input.new_empty(input._shape)
    bernoulli_(out, input if p is None else p, generator=generator)
    return _depending_on("BernoulliBackward0", out, input)


def _depending_on(node: str, out: Tensor, *parameters: Tensor) -> Tensor:
    """`out`, joined to the graph as PyTorch joins it: the parameters get gradients of zero."""
    if will_record(*parameters):
        inputs = {str(position): tensor for position, tensor in enumerate(parameters)}
        record(node, out, dict.fromkeys(inputs, _NO_GRADIENT), inputs)
    return out


@operator(out=Out.STRICT)
def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """For each row of weights, `num_samples` indices, drawn in proportion to the weights."""
    count = shapes.integer("multinomial", "num_samples", num_samples)
    weights = _checked_weights(input, count, replacement)
    generator = stream("multinomial", generator)
    if count == 1 or not replacement:
        # A race: each index arrives after an exponential wait, whose rate is its weight.
        waits = draws.exponentials(generator, weights.size).reshape(weights.shape)
        with np.errstate(all="ignore"):
            speeds = weights / waits.astype(weights.dtype)
        chosen = speeds.argmax(1) if count == 1 else np.argsort(-speeds, 1, "stable")[:, :count]
    else:
        totals = np.cumsum(weights, axis=1)
        darts = draws.uniforms(generator, len(weights) * count).reshape(-1, count)
        chosen = np.array([np.searchsorted(row / row[-1], at) for row, at in zip(totals, darts)])
    return from_host(chosen.reshape(*input._shape[:-1], count), dtypes.int64, input._backend)


def _checked_weights(input: Tensor, count: int, replacement: bool) -> HostArray:
    """`input` as a matrix on the host, if `count` samples can be drawn from each row."""
    if input.ndim not in (1, 2) or not input.dtype.is_floating_point:
        problem = f"weights are a float vector or matrix, not {input.dtype} of shape {input._shape}"
        raise errors.runtime("multinomial", problem)
    if count <= 0 or (count > input._shape[-1] and not replacement):
        problem = f"cannot draw {count} samples from {input._shape[-1]} with {replacement=}"
        raise errors.runtime("multinomial", problem)
    weights = np.atleast_2d(to_host(input.to(input.dtype.computed_in)))
    if not np.all((weights >= 0) & (weights < math.inf)):
        raise errors.runtime("multinomial", "a weight is negative, infinite or nan")
    if not weights.any(axis=1).all():
        raise errors.runtime("multinomial", "the weights of a row sum to zero")
    return weights
