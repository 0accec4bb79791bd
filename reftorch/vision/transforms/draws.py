"""Single numbers from the default random stream. They are drawn on the cpu, whatever the image."""

from reftorch.ops.creation import empty
from reftorch.ops.sampling import rand, randint, randperm


def chance(p: float) -> bool:
    return bool(rand(1, device="cpu") < p)


def uniform(low: float, high: float) -> float:
    return float(empty(1, device="cpu").uniform_(low, high))


def up_to(last: int) -> int:
    """An integer from 0 to `last`, which is included."""
    return int(randint(last + 1, (1,), device="cpu"))


def order(count: int) -> list[int]:
    shuffled: list[int] = randperm(count, device="cpu").tolist()
    return shuffled
