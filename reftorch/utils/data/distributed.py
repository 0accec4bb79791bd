"""Giving each rank its share of a dataset."""

import itertools
from collections.abc import Iterator, Sized
from typing import Any, TypeVar

from reftorch.base import errors
from reftorch.core.generator import Generator
from reftorch.distributed import get_rank, get_world_size
from reftorch.operators.sampling import randperm
from reftorch.utils.data.sampler import Sampler

__all__ = ["DistributedSampler"]

T_co = TypeVar("T_co", covariant=True)


class DistributedSampler(Sampler[T_co]):
    """Gives each rank every `num_replicas`-th index of a shuffle that all ranks share.

    To make the shares equal, the first indices are repeated or, with `drop_last`, the last are
    dropped. The order changes only with `set_epoch`.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = get_world_size() if num_replicas is None else num_replicas
        self.rank = get_rank() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            problem = f"there is no rank {self.rank} among {self.num_replicas} replicas"
            raise errors.value("DistributedSampler", problem)
        self.dataset, self.shuffle, self.seed, self.drop_last = dataset, shuffle, seed, drop_last
        self.epoch = 0
        whole, rest = divmod(len(dataset), self.num_replicas)
        self.num_samples = whole + 1 if rest and not drop_last else whole
        self.total_size = self.num_samples * self.num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Call this before each epoch, in every rank, to get a new shuffle."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[T_co]:
        order = range(len(self.dataset))
        if self.shuffle:
            generator = Generator().manual_seed(self.seed + self.epoch)
            order = randperm(len(order), generator=generator, device="cpu").tolist()
        deck: Iterator[Any] = itertools.cycle(order)
        return itertools.islice(deck, self.rank, self.total_size, self.num_replicas)

    def __len__(self) -> int:
        return self.num_samples
