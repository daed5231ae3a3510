"""Leaves metrics where Prometheus finds them after the process is gone."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from http.client import HTTPException
from pathlib import Path
from urllib.parse import unquote, urlsplit

from prometheus_client import generate_latest, pushadd_to_gateway
from prometheus_client.exposition import basic_auth_handler
from prometheus_client.metrics_core import Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from rebalance.files.writing import write_atomically
from rebalance.model.errors import RebalanceError
from rebalance.report.metrics import LAST_SUCCESS

_JOB = "rebalance"
_PUSH_SECONDS = 10


class _Fixed(Collector):
    def __init__(self, metrics: Sequence[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def publish(
    metrics: Sequence[Metric], group: Mapping[str, str], file: Path | None, gateway: str | None
) -> None:
    """`group` keeps one command's or cluster's metrics from replacing another's on a gateway."""
    if file:
        succeeded = any(metric.name == LAST_SUCCESS for metric in metrics)
        kept = [] if succeeded else _last_success(file)
        write_atomically(file, generate_latest(_Fixed([*metrics, *kept])))
    if gateway:
        _push(_Fixed(metrics), {key: value for key, value in group.items() if value}, gateway)


def _last_success(file: Path) -> list[Metric]:
    try:
        lines = re.findall(rf"(?m)^(?:# \w+ )?{LAST_SUCCESS} .*\n", file.read_text("utf-8"))
        return list(text_string_to_metric_families("".join(lines)))
    except (OSError, ValueError):
        return []


def _push(registry: Collector, group: dict[str, str], gateway: str) -> None:
    url = urlsplit(gateway)
    address = re.sub(r"(?<=//)[^/]*@", "", gateway, count=1)  # no password in a message
    user, password = (part and unquote(part) for part in (url.username, url.password))
    handler = functools.partial(basic_auth_handler, username=user, password=password)
    try:
        # POST replaces only the metrics that it names, so a halt keeps the last success.
        pushadd_to_gateway(address, _JOB, registry, group, _PUSH_SECONDS, handler)
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise RebalanceError(f"cannot push the metrics to {address}: {cause}") from error
