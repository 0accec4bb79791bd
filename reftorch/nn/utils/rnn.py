"""Batches of sequences that differ in length: padded to one length, or packed without padding.

sequences      padded       packed, step by step
a b c          a b c        data         a d f  b e  c
d e            d e 0        batch_sizes  3      2    1
f              f 0 0
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from reftorch.base import dtypes, errors
from reftorch.base.frames import entry_point
from reftorch.compute.backend import Backend, HostArray
from reftorch.compute.selection import host
from reftorch.core.creation import filled, from_host
from reftorch.core.tensor import Tensor
from reftorch.core.transfer import cast, with_strides
from reftorch.dispatch.declare import public
from reftorch.dispatch.grad_fn_names import name_grad_fn
from reftorch.operators.creation import tensor
from reftorch.operators.joining import cat, tensor_list
from reftorch.operators.reshaping import as_own
from reftorch.operators.slicing import slice_view

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]

Lengths = Tensor | Sequence[int]


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor  # how many sequences reach each step. It stays on the cpu.
    sorted_indices: Tensor | None  # the sequences' places in the batch, longest first
    unsorted_indices: Tensor | None  # the inverse of that


class PackedSequence(_Fields):
    """The steps of a batch of sequences, with no padding. Recurrent layers take and return it."""

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = sorted_indices.argsort()
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Convert the data as `Tensor.to` does. The indices follow it to its device."""
        data = self.data.to(*args, **kwargs)
        if data is self.data:
            return self
        orders = (self.sorted_indices, self.unsorted_indices)
        moved = [None if order is None else order.to(data.device) for order in orders]
        return type(self)(data, self.batch_sizes, *moved)

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: Any = None) -> Self:
        return self.to("cuda" if device is None else device)

    def half(self) -> Self:
        return self.to(dtypes.float16)

    def float(self) -> Self:
        return self.to(dtypes.float32)

    def double(self) -> Self:
        return self.to(dtypes.float64)

    def long(self) -> Self:
        return self.to(dtypes.int64)

    def pin_memory(self) -> Self:
        """A hint, which does nothing."""
        return self

    @property
    def is_cuda(self) -> bool:
        return self.data.is_cuda


@public
def pack_padded_sequence(
    input: Tensor, lengths: Lengths, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack (length, batch, ...). With `enforce_sorted`, the longest sequences must come first."""
    if input.ndim < 2:
        problem = f"expected dimensions for the length and the batch, got shape {input._shape}"
        raise errors.index("pack_padded_sequence", problem)
    counts = tensor(_listed(lengths), dtype=dtypes.int64, device="cpu").numpy()
    _check_lengths(counts, input, batch_first)
    order = np.argsort(-counts, stable=True)
    if enforce_sorted and (counts[order] != counts).any():
        problem = "lengths must be sorted in decreasing order"
        raise errors.runtime("pack_padded_sequence", problem, "pass enforce_sorted=False")
    batch_sizes = _filled_cells(counts[order]).sum(0)
    steps, ranks = _filled_cells(batch_sizes).nonzero()
    index = _on(input._backend, steps), _on(input._backend, order[ranks])
    data = name_grad_fn("packed_data", input[index[::-1] if batch_first else index])
    orders = () if enforce_sorted else (order, order.argsort())
    return PackedSequence(data, _on(host(), batch_sizes), *[_on(input._backend, x) for x in orders])


def _on(backend: Backend, integers: HostArray) -> Tensor:
    """Lengths are kept on the host, so the positions that follow from them are found there."""
    return from_host(integers, dtypes.int64, backend)


def _listed(lengths: Lengths) -> Any:
    return lengths.tolist() if isinstance(lengths, Tensor) else lengths


def _check_lengths(lengths: HostArray, padded: Tensor, batch_first: bool) -> None:
    name, (room, batch) = "pack_padded_sequence", padded._shape[:2][:: -1 if batch_first else 1]
    if not padded.numel():
        raise errors.shape(name, "cannot pack an empty tensor")
    if lengths.shape != (batch,):
        problem = f"expected a length for each of {batch} sequences, got shape {lengths.shape}"
        hint = f"the lengths fit the other dimension: pass batch_first={not batch_first}"
        raise errors.shape(name, problem, *[hint] if lengths.shape == (room,) else [])
    if lengths.min() <= 0:
        problem = f"every length must be greater than 0, got {lengths.min()}"
        raise errors.runtime(name, problem, "leave the empty sequences out of the batch")
    if lengths.max() > room:
        problem = f"a length of {lengths.max()} exceeds the input's {room} steps"
        raise errors.shape(name, problem, "if you cut the sequences short, cut their lengths too")


def _filled_cells(counts: HostArray) -> HostArray:
    """A boolean mask whose row i starts with `counts[i]` times True. `counts` descends."""
    return np.arange(counts[0]) < counts[:, None]


@entry_point
def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The inverse of `pack_padded_sequence`: the padded batch, and the lengths on the cpu."""
    if not isinstance(sequence, PackedSequence):
        raise errors.wrong_type("pad_packed_sequence", "sequence", "a PackedSequence", sequence)
    data, batch_sizes, _, order = sequence
    cells = _filled_cells(batch_sizes.numpy(force=True))
    longest, batch = cells.shape
    room = longest if total_length is None else total_length
    if room < longest:
        problem = f"{total_length=} is less than the longest sequence's length, {longest}"
        raise errors.value("pad_packed_sequence", problem)
    padded = data.new_full((room, batch, *data._shape[1:]), padding_value)
    padded[tuple(_on(data._backend, x) for x in cells.nonzero())] = data
    name_grad_fn("padded_data", padded)
    padded, lengths = padded.transpose(0, 1) if batch_first else padded, _on(host(), cells.sum(0))
    if order is None:
        return padded, lengths
    return padded.index_select(0 if batch_first else 1, order), lengths[order.cpu()]


@public
def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack tensors of (length, ...) as (longest, batch, ...), in the dtype of the first."""
    listed = tensor_list("pad_sequence", list(sequences))
    if padding_side not in ("left", "right"):
        problem = f"padding_side must be 'left' or 'right', not {padding_side!r}"
        raise errors.runtime("pad_sequence", problem)
    first, features = listed[0], listed[0]._shape[1:]
    for sequence in listed:
        if not sequence._shape or sequence._shape[1:] != features:
            given = f"got shapes {first._shape} and {sequence._shape}"
            raise errors.shape("pad_sequence", f"only dimension 0, the length, may differ; {given}")
    lengths = {sequence._shape[0] for sequence in listed}
    longest = max(lengths)
    dtypes.check_fits("pad_sequence", padding_value, first._dtype)
    filler = filled(
        (longest - min(lengths), *features), padding_value, first._dtype, first._backend
    )
    paddings = {length: slice_view(filler, 0, 0, longest - length, 1) for length in lengths}
    parts: list[Tensor] = []
    for sequence in listed:
        row = cast(sequence, first._dtype), paddings[sequence._shape[0]]
        parts += row if padding_side == "right" else row[::-1]
    rows = cat(parts).view(len(listed), longest, *features)
    padded = as_own(rows) if batch_first else with_strides(rows.transpose(0, 1), None)
    return name_grad_fn("padded_data", padded)


@public
def unpad_sequence(
    padded_sequences: Tensor, lengths: Lengths, batch_first: bool = False
) -> list[Tensor]:
    """The inverse of `pad_sequence`, for padding on the right."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[:length].clone() for row, length in zip(rows, _listed(lengths))]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of tensors of (length, ...)."""
    padded = pad_sequence(sequences)
    return pack_padded_sequence(padded, list(map(len, sequences)), enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The inverse of `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
