"""Points for TensorBoard's projector, which reads them from plain files and not from events."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.plugins.projector.projector_config_pb2 import EmbeddingInfo

from reftorch.base import errors
from reftorch.compute.backend import HostArray
from reftorch.utils.tensorboard import pictures
from reftorch.utils.tensorboard.summaries import as_array


def write(
    log_dir: Path,
    tag: str,
    step: int,
    points: Any,
    labels: Sequence[Any] | None,
    header: Sequence[str] | None,
    thumbnails: Any,
) -> EmbeddingInfo:
    """Write the files, and return the entry that leads the projector to them."""
    matrix = as_array("add_embedding", points)
    if matrix.ndim != 2:
        raise errors.assertion("add_embedding", f"mat must be 2-d, not of shape {matrix.shape}")
    for name, given in ("metadata", labels), ("label_img", thumbnails):
        if given is not None and len(given) != len(matrix):
            problem = f"{name} has {len(given)} entries, for {len(matrix)} points"
            raise errors.assertion("add_embedding", problem)

    escaped = re.sub(r"[%/\\]", lambda found: f"%{ord(found[0]):02x}", tag)
    folder = f"{step:05}/{escaped}"
    entry = EmbeddingInfo(tensor_name=f"{tag}:{step:05}", tensor_path=f"{folder}/tensors.tsv")
    files = {entry.tensor_path: _table(matrix.tolist())}
    if labels is not None:
        entry.metadata_path = f"{folder}/metadata.tsv"
        files[entry.metadata_path] = _table([header, *labels] if header else [[x] for x in labels])
    if thumbnails is not None:
        batch = pictures.as_batch("add_embedding", thumbnails, "NCHW")
        entry.sprite.image_path = f"{folder}/sprite.png"
        entry.sprite.single_image_dim.extend([batch.shape[2], batch.shape[1]])
        files[entry.sprite.image_path] = pictures.png(_sprite(batch))
    (log_dir / folder).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (log_dir / name).write_bytes(content)
    return entry


def _table(rows: Iterable[Iterable[Any]]) -> bytes:
    """The format has no quoting, so a tab or a line break in a label becomes a space."""
    lines = ["\t".join(re.sub(r"[\t\r\n]", " ", str(cell)) for cell in row) for row in rows]
    return "".join(f"{line}\n" for line in lines).encode()


def _sprite(batch: HostArray) -> HostArray:
    """All the thumbnails in one image, which must be square."""
    sheet = pictures.grid(batch, math.ceil(math.sqrt(len(batch))))
    height, width, _ = sheet.shape
    side = max(height, width)
    return np.pad(sheet, [(0, side - height), (0, side - width), (0, 0)])
