"""Paths and file objects, as a source of bytes that knows its size, or as a sink for them."""

import contextlib
import io
import os
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from reftorch.base import errors
from reftorch.compute.backend import HostArray
from reftorch.serialization.atomic import replace

FileLike = str | os.PathLike[str] | IO[bytes]
CHUNK = 1 << 20  # bytes go through in pieces, so that no storage is ever held twice


class Source:
    """The rest of a file. No read asks for more than is there, whatever size the file claims."""

    def __init__(self, file: IO[bytes], mmap: bool = False) -> None:
        self._file, self._start, self._position = file, file.tell(), 0
        file.seek(0, os.SEEK_END)
        self.size = file.tell() - self._start
        self.is_mapped = mmap and self.size > 0
        if self.is_mapped:
            self._mapped = np.memmap(file, np.uint8, "c")  # copied on write, so the file is safe
        self.seek(0)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence != os.SEEK_SET:
            offset += self.size if whence == os.SEEK_END else self._position
        self._position = min(max(offset, 0), self.size)
        self._file.seek(self._start + self._position)
        return self._position

    def read(self, count: int = -1) -> bytes:
        left = self.size - self._position
        data = self._file.read(left if count < 0 else min(count, left))
        self._position += len(data)
        return data

    def readline(self) -> bytes:
        line = self._file.readline()
        self._position += len(line)
        return line

    def skip(self, count: int) -> None:
        if count > self.size - self._position:
            raise errors.truncated()
        self.seek(count, os.SEEK_CUR)

    def array(self, start: int, size: int) -> HostArray:
        """A run of bytes that the caller may write to."""
        if start + size > self.size:
            raise errors.truncated()
        if self.is_mapped:
            return np.asarray(self._mapped[start : start + size])
        self.seek(start)
        return read_array(self, size)


def read_array(file: Source | IO[bytes], size: int) -> HostArray:
    data, filled = np.empty(size, np.uint8), 0
    while filled < size:
        chunk = file.read(min(CHUNK, size - filled))
        if not chunk:
            raise errors.truncated()
        data[filled : filled + len(chunk)] = np.frombuffer(chunk, np.uint8)
        filled += len(chunk)
    return data


class Sink:
    """A file that is only appended to, so that a pipe will do. It counts from where it began."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position = file, 0
        self.is_open = True

    def tell(self) -> int:
        return self._position

    def write(self, data: bytes | memoryview) -> int:
        if not self.is_open:  # zipfile finishes an abandoned entry when it is garbage collected
            return len(data)
        done = 0
        while done < len(data):
            chunk = bytes(data[done : done + CHUNK])
            written: int | None = self._file.write(chunk)  # an unbuffered file may take a part
            done += len(chunk) if written is None else written
        self._position += done
        return done

    def flush(self) -> None:
        self._file.flush()


def _is_path(f: Any) -> bool:
    return isinstance(f, (str, os.PathLike))


def _checked_file(operator: str, f: Any, method: str) -> IO[bytes]:
    if isinstance(f, io.TextIOBase):
        raise errors.argument(operator, "the file is open as text; add 'b' to its mode")
    if not hasattr(f, method):
        hints = ["the object comes first: save(obj, path)"] if operator == "save" else []
        hints = ["wrap it in io.BytesIO(...)"] if isinstance(f, bytes) else hints
        problem = f"f must be a path, or a file with a {method} method, not {type(f).__name__}"
        raise errors.attribute(operator, problem, *hints)
    file: IO[bytes] = f
    return file


@contextlib.contextmanager
def reading(f: Any, mmap: bool = False) -> Iterator[Source]:
    if mmap and not _is_path(f):
        raise errors.value("load", "mmap=True needs a path, not an open file")
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(open(f, "rb")) if _is_path(f) else f
        file = _checked_file("load", file, "read")
        can_seek = file.seekable() if hasattr(file, "seekable") else hasattr(file, "seek")
        yield Source(file, mmap) if can_seek else Source(io.BytesIO(file.read()))


def write(f: Any, fill: Callable[[Sink], None]) -> None:
    """Let `fill` write to a path or a file."""
    if _is_path(f):
        replace(os.fspath(f), lambda file: write(file, fill))
        return
    sink = Sink(_checked_file("save", f, "write"))
    try:
        fill(sink)
        sink.flush()
    finally:
        sink.is_open = False
