"""Fetching a dataset's files. Each appears whole and checked, or not at all."""

import hashlib
import http.client
import urllib.request
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import IO

from tqdm import tqdm

from reftorch.base import errors
from reftorch.serialization.atomic import replace

_SECONDS_OF_SILENCE = 30
_CHUNK = 2**16


def fetch(urls: Sequence[str], path: Path, md5: str, limit: int) -> None:
    """Make `path` the file with this checksum, from the first of `urls` that has it.

    A server that sends more than `limit` bytes is cut off.
    """
    if path.is_file() and _checksum(path) == md5:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    failures = []
    for url in urls:
        try:
            replace(str(path), partial(_copy, url, md5=md5, limit=limit))
            return
        except (OSError, ValueError, http.client.HTTPException) as error:
            failures.append(f"\n  {url}: {error}")
    hint = f"fetch it some other way, and put it into {path.parent}"
    raise errors.runtime("download", f"could not get {path.name}:{''.join(failures)}", hint)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, _md5).hexdigest()


def _md5() -> "hashlib._Hash":
    return hashlib.md5(usedforsecurity=False)  # the sums that the datasets were published with


def _copy(url: str, file: IO[bytes], md5: str, limit: int) -> None:
    digest, size = _md5(), 0
    with urllib.request.urlopen(url, timeout=_SECONDS_OF_SILENCE) as response:
        total = int(response.headers.get("Content-Length", 0))
        with tqdm(total=total or None, unit="B", unit_scale=True, disable=None) as progress:
            while chunk := response.read(_CHUNK):
                size += len(chunk)
                if max(size, total) > limit:
                    raise ValueError(f"it has more than {limit:,} bytes, so it is another file")
                file.write(chunk)
                digest.update(chunk)
                progress.update(len(chunk))
    if digest.hexdigest() != md5:
        raise ValueError("its checksum differs, so it is incomplete or another file")
