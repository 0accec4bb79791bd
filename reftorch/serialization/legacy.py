"""The format before PyTorch 1.6: five pickles in a row, and then the storages.

a magic number; the format's version; facts about the system; the pickle; a list of keys
for each key in that list: a 64-bit count of elements, and their bytes
"""

import pickle
from collections.abc import Iterable, Mapping

from reftorch.base import errors
from reftorch.compute.backend import HostArray
from reftorch.serialization.files import Sink, Source, read_array
from reftorch.serialization.storages import Reference
from reftorch.serialization.survey import Survey

_MAGIC = 0x1950A86A20F9469CFC6C
_VERSION = 1001
_SYSTEM = {
    "protocol_version": _VERSION,
    "little_endian": True,
    "type_sizes": {"short": 2, "int": 4, "long": 4},
}
SIGNATURES = tuple(pickle.dumps(_MAGIC, protocol) for protocol in range(6))


def write(
    sink: Sink, pickled: bytes, storages: Iterable[tuple[str, HostArray]], counts: Mapping[str, int]
) -> None:
    for preamble in (_MAGIC, _VERSION, _SYSTEM):
        sink.write(pickle.dumps(preamble, 2))
    sink.write(pickled)
    sink.write(pickle.dumps(list(counts), 2))
    for key, data in storages:
        sink.write(counts[key].to_bytes(8, "little"))
        sink.write(data.data)


class LegacyFile:
    byteorder = "little"

    def __init__(self, source: Source) -> None:
        self._source = source
        _, version, _ = [Survey().run(source) for _ in range(3)]
        if version != _VERSION:
            raise errors.damaged("its format's version is unknown")
        # Only the pickle tells the storages' dtypes, and so where each one begins.
        start, survey = source.tell(), Survey()
        survey.run(source)
        size = source.tell() - start
        keys = Survey().run(source)
        if type(keys) is not list or not all(type(key) is str for key in keys):
            raise errors.damaged("its list of storages is not one")
        self._spans = {key: self._pass_over(survey.storages.get(key)) for key in keys}
        self.end = source.tell()
        self.pickled = source.array(start, size).tobytes()

    def _pass_over(self, storage: Reference | None) -> tuple[int, int]:
        """Where the next storage's bytes begin, and how many they are."""
        if storage is None:
            raise errors.damaged("it holds a storage that nothing uses")
        count = int.from_bytes(read_array(self._source, 8).tobytes(), "little")
        start, size = self._source.tell(), count * storage.dtype.itemsize
        if count != storage.length:
            is_at_end = start == self._source.size
            raise errors.truncated() if is_at_end else errors.damaged("a storage has two sizes")
        self._source.skip(size)
        return start, size

    def size_of(self, key: str) -> int | None:
        return self._spans[key][1] if key in self._spans else None

    def read(self, key: str) -> HostArray:
        return self._source.array(*self._spans[key])
