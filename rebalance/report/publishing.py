"""Leaves metrics where Prometheus finds them after the process is gone."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, Request, build_opener

from prometheus_client import generate_latest, pushadd_to_gateway
from prometheus_client.metrics_core import Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from rebalance.cluster.client.tls import ClientContext, Tls
from rebalance.files.writing import write_atomically
from rebalance.model.errors import RebalanceError
from rebalance.model.values.urls import Url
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
        _push(_Fixed(metrics), {key: value for key, value in group.items() if value}, Url(gateway))


def _last_success(file: Path) -> list[Metric]:
    try:
        lines = re.findall(rf"(?m)^(?:# \w+ )?{LAST_SUCCESS} .*\n", file.read_text("utf-8"))
        return list(text_string_to_metric_families("".join(lines)))
    except (OSError, ValueError):
        return []


def _push(registry: Collector, group: dict[str, str], gateway: Url) -> None:
    handler = functools.partial(_sender, gateway)
    try:
        # POST replaces only the metrics that it names, so a halt keeps the last success.
        pushadd_to_gateway(gateway.address, _JOB, registry, group, _PUSH_SECONDS, handler)
    except (OSError, HTTPException) as error:
        if isinstance(error, HTTPError):
            error.close()
        cause = gateway.hidden_in(str(getattr(error, "reason", error)))
        raise RebalanceError(f"cannot push the metrics to {gateway.address}: {cause}") from error


def _sender(
    gateway: Url, url: str, method: str, timeout: float, headers: list[tuple[str, str]], data: bytes
) -> Callable[[], None]:
    """A handler for prometheus_client, whose own have neither a query nor our TLS settings."""
    whole = f"{url}?{gateway.query}" if gateway.query else url
    request = Request(whole, data, dict(headers), method=method)
    for name, value in gateway.headers.items():
        request.add_unredirected_header(name, value)
    opener = build_opener(HTTPSHandler(context=ClientContext(Tls())))
    return lambda: opener.open(request, timeout=timeout).close()
