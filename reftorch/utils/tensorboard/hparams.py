"""A run's hyperparameters, for the table that compares runs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import api_pb2, metadata
from tensorboard.plugins.hparams.plugin_data_pb2 import (
    HParamsPluginData,
    SessionEndInfo,
    SessionStartInfo,
)

from reftorch.base import errors
from reftorch.core.tensor import Tensor
from reftorch.utils.tensorboard.summaries import for_plugin, summary


def describe(
    values: Mapping[str, Any], metrics: Iterable[str], domains: Mapping[str, Sequence[Any]]
) -> list[Summary]:
    """Three summaries: the table's columns, this run's values, and the end of the run."""
    experiment, start = api_pb2.Experiment(), SessionStartInfo()
    for name, value in values.items():
        if value is not None:
            _add_column(experiment, start, name, value, domains.get(name))
    for name in metrics:
        experiment.metric_infos.add(name={"tag": name})
    end = SessionEndInfo(status=api_pb2.STATUS_SUCCESS)
    return [
        _summary(metadata.EXPERIMENT_TAG, experiment=experiment),
        _summary(metadata.SESSION_START_INFO_TAG, session_start_info=start),
        _summary(metadata.SESSION_END_INFO_TAG, session_end_info=end),
    ]


def _add_column(
    experiment: Any, start: Any, name: str, value: Any, domain: Sequence[Any] | None
) -> None:
    if isinstance(value, str):
        start.hparams[name].string_value, kind = value, api_pb2.DATA_TYPE_STRING
    elif isinstance(value, (int, float, Tensor)):
        start.hparams[name].number_value, kind = float(value), api_pb2.DATA_TYPE_FLOAT64
    else:
        problem = f"{name} must be a number or a string, not {type(value).__name__}"
        raise errors.value("add_hparams", problem)
    column = experiment.hparam_infos.add(name=name, type=kind)
    if domain is not None:
        column.domain_discrete.extend(x if isinstance(x, str) else float(x) for x in domain)


def _summary(tag: str, **content: Any) -> Summary:
    packed = HParamsPluginData(**content).SerializeToString()
    return summary(tag, metadata=for_plugin(metadata.PLUGIN_NAME, packed))
