"""Samplers, which give the order of a dataset's indices. With one seed, it is PyTorch's order."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

from reftorch.base import dtypes, errors
from reftorch.core.generator import Generator
from reftorch.operators.creation import as_tensor, empty
from reftorch.operators.sampling import multinomial, randint, random_, randperm

T_co = TypeVar("T_co", covariant=True)

_DRAWN_AT_ONCE = 32


class Sampler(Generic[T_co]):
    """The base class. A subclass defines `__iter__`, and usually `__len__`."""

    def __iter__(self) -> Iterator[T_co]:
        raise errors.unsupported(type(self).__name__, "a Sampler must define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` indices from random permutations or, with `replacement`, independent draws."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator
        if not isinstance(replacement, bool):
            raise errors.wrong_type("RandomSampler", "replacement", "a bool", replacement)
        _check_positive("RandomSampler", "num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        generator = self.generator or Generator().manual_seed(draw_seed(None))
        size = len(self.data_source)
        if not size:
            raise errors.value("RandomSampler", "there is nothing to draw from")
        run = _DRAWN_AT_ONCE if self.replacement else size
        whole_runs, rest = divmod(self.num_samples, run)
        # The last run is drawn even if none of it is needed, which moves the generator on.
        for count in itertools.chain(itertools.repeat(run, whole_runs), [rest]):
            if self.replacement:
                yield from randint(size, (count,), generator=generator, device="cpu").tolist()
            else:
                yield from _shuffled(size, generator)[:count]

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, shuffled."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        for position in _shuffled(len(self.indices), self.generator):
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn in proportion to its weight."""

    def __init__(
        self,
        weights: Sequence[float],
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _check_positive("WeightedRandomSampler", "num_samples", num_samples)
        _check_bool("WeightedRandomSampler", "replacement", replacement)
        self.weights = as_tensor(weights, dtypes.float64, "cpu")
        if self.weights.ndim != 1:
            problem = f"weights must be 1-d, not of shape {self.weights._shape}"
            raise errors.value("WeightedRandomSampler", problem)
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        yield from multinomial(
            self.weights, self.num_samples, self.replacement, generator=self.generator
        ).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """Another sampler's indices, in lists of `batch_size`. `drop_last` drops a short last one."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        _check_positive("BatchSampler", "batch_size", batch_size)
        _check_bool("BatchSampler", "drop_last", drop_last)
        self.sampler: Any = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        remaining = iter(self.sampler)
        while batch := list(itertools.islice(remaining, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)
        return whole + 1 if rest and not self.drop_last else whole


def draw_seed(generator: Generator | None) -> int:
    """A seed for another generator."""
    return int(random_(empty((), dtype=dtypes.int64, device="cpu"), generator=generator))


def _shuffled(size: int, generator: Generator | None) -> list[int]:
    order: list[int] = randperm(size, generator=generator, device="cpu").tolist()
    return order


def _check_positive(sampler: str, name: str, count: object) -> None:
    if not isinstance(count, int) or isinstance(count, bool) or count <= 0:
        raise errors.value(sampler, f"{name} must be a positive integer, got {count!r}")


def _check_bool(sampler: str, name: str, flag: object) -> None:
    if not isinstance(flag, bool):
        raise errors.value(sampler, f"{name} must be True or False, got {flag!r}")
