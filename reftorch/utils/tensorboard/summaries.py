"""Numbers and text as summaries, which are the messages that an event file holds."""

import math
from typing import Any

import numpy as np
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary, SummaryMetadata
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.plugins.pr_curve.plugin_data_pb2 import PrCurvePluginData

from reftorch.base import errors
from reftorch.compute.backend import HostArray
from reftorch.core.tensor import Tensor
from reftorch.operators.host import to_host


def as_array(operator: str, values: Any) -> HostArray:
    """A tensor on any device, an array or a number."""
    array = to_host(values) if isinstance(values, Tensor) else np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise errors.unsupported(operator, f"expected real numbers, not {type(values).__name__}")
    return array


def for_plugin(name: str, content: bytes = b"") -> SummaryMetadata:
    """Says which of TensorBoard's pages shows a summary."""
    return SummaryMetadata(plugin_data={"plugin_name": name, "content": content})


def summary(tag: str, **fields: Any) -> Summary:
    return Summary(value=[Summary.Value(tag=tag, **fields)])


def _shape(*sizes: int) -> dict[str, Any]:
    return {"dim": [{"size": size} for size in sizes]}


def scalar(tag: str, value: Any, new_style: bool = False, is_double: bool = False) -> Summary:
    array = as_array("add_scalar", value)
    if array.size != 1:
        raise errors.assertion("add_scalar", f"expected one number, got shape {array.shape}")
    if is_double and not new_style:
        raise errors.value("add_scalar", "double_precision needs new_style=True")
    number = float(array.item())
    if not new_style:
        return summary(tag, simple_value=number)
    if is_double:
        tensor = TensorProto(dtype="DT_DOUBLE", double_val=[number])
    else:
        tensor = TensorProto(dtype="DT_FLOAT", float_val=[number])
    return summary(tag, tensor=tensor, metadata=for_plugin("scalars"))


def text(tag: str, string: str) -> Summary:
    tensor = TensorProto(dtype="DT_STRING", string_val=[string.encode()], tensor_shape=_shape(1))
    return summary(f"{tag}/text_summary", tensor=tensor, metadata=for_plugin("text"))


def histogram(tag: str, values: Any, bins: Any, max_bins: int | None) -> Summary:
    numbers = as_array("add_histogram", values).astype(np.float64).ravel()
    is_default = isinstance(bins, str) and bins == "tensorflow"
    counts, edges = np.histogram(numbers, _geometric_edges() if is_default else bins)
    if max_bins is not None and len(counts) > max_bins:
        starts = np.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = np.add.reduceat(counts, starts), np.append(edges[starts], edges[-1])
    (filled,) = counts.nonzero()
    if not filled.size:
        raise errors.value("add_histogram", "no value falls into a bin; are there only NaNs?")
    # Only a bin's upper edge is stored, so an empty bin in front gives the first its lower edge.
    first, last = filled[0], filled[-1]
    histo = HistogramProto(
        min=numbers.min(),
        max=numbers.max(),
        num=numbers.size,
        sum=numbers.sum(),
        sum_squares=numbers @ numbers,
        bucket_limit=edges[first : last + 2].tolist(),
        bucket=[0, *counts[first : last + 1].tolist()],
    )
    return summary(tag, histo=histo)


def _geometric_edges() -> HostArray:
    """On either side of zero, from 1e-12 to 1e20, each a tenth further out than the last."""
    steps = math.floor(math.log(1e20 / 1e-12, 1.1))
    positive = np.cumprod([1e-12] + [1.1] * steps)
    return np.concatenate([-positive[::-1], [0], positive])


def pr_curve(tag: str, labels: Any, predictions: Any, thresholds: int, weights: Any) -> Summary:
    """Precision and recall, at thresholds that are spaced evenly from 0 to 1."""
    thresholds = min(thresholds, 127)  # as PyTorch limits them
    truth = as_array("add_pr_curve", labels).astype(np.float64)
    weight = as_array("add_pr_curve", 1 if weights is None else weights)
    highest_passed = np.floor(as_array("add_pr_curve", predictions) * (thresholds - 1))

    def passing(shares: HostArray) -> HostArray:
        counts, _ = np.histogram(highest_passed, np.arange(thresholds + 1), weights=shares * weight)
        return np.cumsum(counts[::-1])[::-1]

    hits, false_alarms = passing(truth), passing(1 - truth)
    rejections, misses = false_alarms[0] - false_alarms, hits[0] - hits
    precision = hits / np.maximum(hits + false_alarms, 1e-7)
    recall = hits / np.maximum(hits + misses, 1e-7)
    table = np.stack([hits, false_alarms, rejections, misses, precision, recall])
    tensor = TensorProto(
        dtype="DT_FLOAT", float_val=table.ravel().tolist(), tensor_shape=_shape(*table.shape)
    )
    settings = PrCurvePluginData(num_thresholds=thresholds).SerializeToString()
    return summary(tag, tensor=tensor, metadata=for_plugin("pr_curves", settings))
