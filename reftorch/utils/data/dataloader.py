"""The loader, which joins a dataset, a sampler and a way to collate."""

import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from reftorch.base import errors, frames
from reftorch.base.report import report_of
from reftorch.core.device import Device
from reftorch.core.generator import Generator
from reftorch.core.tensor import Tensor
from reftorch.ops.creation import tensor
from reftorch.utils.data.collate import default_collate, default_convert
from reftorch.utils.data.dataset import IterableDataset, Subset, TensorDataset, samples_at
from reftorch.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler, draw_seed

T_co = TypeVar("T_co", covariant=True)

_CPU = Device("cpu")
_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last")


class DataLoader(Generic[T_co]):
    """Each pass over it is an epoch of batches. With `batch_size=None`, samples come singly.

    While the dataset and `collate_fn` run, the default device is the cpu. They run in this
    process whatever `num_workers` is, so there is no worker for the other options to act on.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Sequence[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        is_stream = isinstance(dataset, IterableDataset)
        is_ordered = bool(shuffle) or sampler is not None
        _refuse_if(num_workers < 0 or timeout < 0, "num_workers and timeout cannot be negative")
        _refuse_if(
            not num_workers and (persistent_workers or prefetch_factor is not None),
            "persistent_workers and prefetch_factor need num_workers > 0",
        )
        _refuse_if(
            is_stream and (is_ordered or batch_sampler is not None),
            "an IterableDataset has its own order, so it takes no shuffle and no sampler",
        )
        _refuse_if(bool(shuffle) and sampler is not None, "give shuffle or a sampler, not both")
        _refuse_if(
            batch_sampler is not None and (batch_size != 1 or is_ordered or drop_last),
            "a batch_sampler takes the place of batch_size, shuffle, sampler and drop_last",
        )
        _refuse_if(batch_size is None and drop_last, "drop_last needs a batch_size")

        if is_stream:
            sampler = dataset  # it gives samples where a sampler gives indices
        elif shuffle:
            sampler = RandomSampler(dataset, generator=generator)
        elif sampler is None:
            sampler = SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)

        self.dataset = dataset
        self.batch_size = batch_size
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.drop_last = drop_last
        default = default_convert if batch_sampler is None else default_collate
        self.collate_fn: Callable[[Any], Any] = default if collate_fn is None else collate_fn
        self.generator = generator
        self.num_workers = num_workers
        self.pin_memory = pin_memory
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.prefetch_factor = prefetch_factor
        self.persistent_workers = persistent_workers
        self.pin_memory_device = pin_memory_device
        self.in_order = in_order
        self._has_started = False

    def __setattr__(self, name: str, value: Any) -> None:
        # The samplers were built from these, and would not notice a change.
        _refuse_if(name in _FIXED and name in vars(self), f"{name} cannot be changed later")
        super().__setattr__(name, value)

    @property
    def _keys(self) -> Any:
        """An item for each batch: what to fetch or, from a stream, what was fetched."""
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Any]:
        with _CPU:
            epoch = _Epoch(self, iter(self._keys))
        # PyTorch draws a seed for its workers, even with none. Later draws depend on that.
        if not (self.persistent_workers and self._has_started):
            draw_seed(self.generator)
        self._has_started = True
        return epoch

    def _fetch(self, key: Any) -> Any:
        if isinstance(self.dataset, IterableDataset):
            return self.collate_fn(key)
        if self.batch_sampler is None:
            return self.collate_fn(self.dataset[key])
        if self.collate_fn is default_collate and (batch := _rows_at_once(self.dataset, key)):
            return batch
        return self.collate_fn(samples_at(self.dataset, key))


class _Epoch(Iterator[Any]):
    """Not a generator, so that a caller can catch the error of a bad sample and go on."""

    def __init__(self, loader: DataLoader[Any], keys: Iterator[Any]) -> None:
        self._loader = loader
        self._keys = keys

    def __next__(self) -> Any:
        with _CPU:
            key = next(self._keys)
            try:
                return self._loader._fetch(key)
            except Exception as error:
                if (report := report_of(error)) and not isinstance(
                    self._loader.dataset, IterableDataset
                ):
                    report.facts.append(
                        f"while loading these items of the dataset: {reprlib.repr(key)}"
                    )
                    report.show_in(error)
                    frames.hide_ours(error)
                raise

    def __len__(self) -> int:
        return len(self._loader)


def _rows_at_once(dataset: Any, indices: Any) -> list[Tensor] | None:
    """A TensorDataset's batch in one read of each tensor, or None if that might differ."""
    if not isinstance(indices, list) or not indices:
        return None
    while type(dataset) is Subset:
        dataset, indices = dataset.dataset, [dataset.indices[i] for i in indices]
    if type(dataset) is not TensorDataset or not set(map(type, indices)) <= {int, np.int64}:
        return None
    if any(column.requires_grad for column in dataset.tensors):
        return None
    rows = tensor(indices)
    batch = [column[rows] for column in dataset.tensors]
    return batch if all(part.is_contiguous() for part in batch) else None


def _refuse_if(is_wrong: bool, problem: str) -> None:
    if is_wrong:
        raise errors.value("DataLoader", problem)


def get_worker_info() -> None:
    """None, as it is for all code that runs in the main process."""
