"""Single numbers from the default generator. They are drawn on the cpu, wherever the image is."""

from reftorch.base import dtypes
from reftorch.core.generator import default_generator
from reftorch.core.variates import integers, permutation, uniforms
from reftorch.operators.creation import empty


def chance(p: float) -> bool:
    return bool(uniforms(default_generator, 1, dtypes.float32)[0] < p)


def uniform(low: float, high: float) -> float:
    return float(empty(1, device="cpu").uniform_(low, high))


def up_to(last: int) -> int:
    """An integer from 0 to `last`, which is included."""
    return int(integers(default_generator, 1, 0, last + 1, long=False)[0])


def order(count: int) -> list[int]:
    return list(permutation(default_generator, count).tolist())
