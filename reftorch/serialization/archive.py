"""The zip format, which PyTorch has written since 1.6. Its entries lie in one folder:

data.pkl      the pickle
data/0, ...   each storage's bytes
byteorder     "little" or "big"
version       "3"
"""

import contextlib
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, cast

from reftorch.base import errors
from reftorch.compute.backend import HostArray
from reftorch.serialization.files import Sink, Source, read_array

SIGNATURE = b"PK\x03\x04"
_HEADER = struct.Struct("<4s22xHH")  # the signature, and the sizes of the name and the extras
_ALIGNMENT = 64  # of each entry's data, for those who map the file into memory
_BEST_COMPRESSION = 1032  # deflate can do no better


class _ZipFile(zipfile.ZipFile):
    # A function in C that does nothing. The inherited one could swallow a Ctrl-C, and would go on
    # writing an archive that has been given up.
    __del__ = staticmethod(tuple)  # type: ignore[assignment]


def write(
    sink: Sink, pickled: bytes, storages: Iterable[tuple[str, HostArray]], byteorder: bool
) -> None:
    """There is no `with` here: closing a half-written archive can raise, and hide the cause."""
    archive = _ZipFile(cast(IO[bytes], sink), "w")

    def add(name: str, data: bytes | memoryview) -> None:
        entry, is_large = zipfile.ZipInfo(f"archive/{name}"), len(data) >= 2**30
        # The header ends with two extras: ours, and for a large entry its 64-bit sizes.
        end = sink.tell() + _HEADER.size + len(entry.filename) + 4 + 20 * is_large
        padding = -end % _ALIGNMENT
        entry.extra = struct.pack("<2sH", b"FB", padding) + bytes(padding)
        file = archive.open(entry, "w", force_zip64=is_large)
        file.write(data)
        file.close()

    add("data.pkl", pickled)
    if byteorder:
        add("byteorder", b"little")
    for key, data in storages:
        add(f"data/{key}", data.data)
    add("version", b"3\n")
    archive.close()


class Archive:
    def __init__(self, source: Source) -> None:
        self._source = source
        try:
            self._zip = _ZipFile(cast(IO[bytes], source))
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise errors.truncated() from error  # the list of entries comes last
        entries = self._zip.infolist()
        _check_sizes(entries, source.size)
        folder = _folder([entry.filename for entry in entries])
        self._entries = {entry.filename.removeprefix(folder): entry for entry in entries}
        self.pickled = self._read("data.pkl").tobytes()
        order = self._read("byteorder").tobytes() if "byteorder" in self._entries else b"little"
        if order not in (b"little", b"big"):
            raise errors.damaged("its byte order is neither little nor big")
        self.byteorder = order.decode()
        self.end = source.size

    def size_of(self, key: str) -> int | None:
        entry = self._entries.get(f"data/{key}")
        return None if entry is None else entry.file_size

    def read(self, key: str) -> HostArray:
        return self._read(f"data/{key}")

    def _read(self, name: str) -> HostArray:
        entry = self._entries[name]
        if entry.compress_type != zipfile.ZIP_STORED:  # someone has zipped the folder again
            with _unzipping(name), self._zip.open(entry) as file:
                return read_array(file, entry.file_size)
        data = self._source.array(self._start_of(entry), entry.file_size)
        # A checksum of 0 was never computed. Checking mapped data would read all of it.
        is_checked = entry.CRC and not (name.startswith("data/") and self._source.is_mapped)
        if is_checked and zlib.crc32(data.data) != entry.CRC:
            raise errors.damaged(f"the checksum of {name} is wrong")
        return data

    def _start_of(self, entry: zipfile.ZipInfo) -> int:
        header = self._source.array(entry.header_offset, _HEADER.size)
        signature, name_size, extra_size = _HEADER.unpack(header.data)
        if signature != SIGNATURE:
            raise errors.damaged("an entry is not where the zip archive lists it")
        return entry.header_offset + _HEADER.size + int(name_size + extra_size)


@contextlib.contextmanager
def _unzipping(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise errors.damaged(f"{name} can't be unzipped") from error


def _check_sizes(entries: list[zipfile.ZipInfo], file_size: int) -> None:
    """Refuse entries that claim more bytes than the file can hold."""
    if min((entry.header_offset for entry in entries), default=0) != 0:
        raise errors.damaged("its zip archive has gained or lost bytes, or follows another")
    if sum(entry.compress_size for entry in entries) > file_size:
        raise errors.damaged("its entries are larger than the file")
    for entry in entries:
        is_encrypted = entry.flag_bits & 1
        if is_encrypted or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise errors.checkpoint("is encrypted, or compressed in another way than by deflate")
        growth = 1 if entry.compress_type == zipfile.ZIP_STORED else _BEST_COMPRESSION
        if entry.file_size > growth * entry.compress_size:
            raise errors.damaged("an entry is larger than its data")


def _folder(names: list[str]) -> str:
    """The folder that holds the checkpoint. Its name is that of the file when it was saved."""
    for name in names:
        folder, slash, rest = name.partition("/")
        if rest == "data.pkl" and f"{folder}/constants.pkl" in names:
            problem = "is a TorchScript archive, from torch.jit.save, which reftorch can't run"
            hint = "under PyTorch, save its weights: torch.save(torch.jit.load(f).state_dict(), g)"
            raise errors.checkpoint(problem, hint)
        if rest == "data.pkl":
            return folder + slash
    is_numpy = all(name.endswith(".npy") for name in names)
    problem = f"is a zip archive of {names[:3]}, and not a checkpoint"
    raise errors.checkpoint(problem, "use numpy.load" if is_numpy else "unzip it first")
