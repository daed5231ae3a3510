"""Instant queries to Prometheus. No data is never mistaken for a value of zero."""

import math
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import urlencode

import msgspec
import urllib3

from rebalance.cli.flags import Flag
from rebalance.cluster.client.api import NETWORK_ERRORS, network_cause
from rebalance.cluster.client.tls import ClientContext, Tls
from rebalance.files.reading import read_token
from rebalance.model.values.urls import Url
from rebalance.policy.schema import Prometheus

_TIMEOUT_SECONDS = 10
# Prometheus 3 lists these notes under `infos`. Thanos and Prometheus 2 may list them as warnings.
_NOTE = "PromQL info:"


class QueryStatus(StrEnum):
    VALUES = "values"
    EMPTY = "empty"
    NAN = "nan"  # at least one sample is not a number, as after 0 / 0
    ERROR = "error"


@dataclass(frozen=True)
class Sample:
    labels: dict[str, str]
    value: float


@dataclass(frozen=True)
class QueryAnswer:
    result: QueryStatus
    samples: tuple[Sample, ...] = ()
    message: str = ""  # for every result but VALUES


class _Series(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, str]


class _Data(msgspec.Struct, rename="camel"):
    result_type: str
    result: msgspec.Raw


class _Body(msgspec.Struct):
    data: _Data | None = None
    error: str = ""
    warnings: tuple[str, ...] | None = None


def query(server: Prometheus, expression: str) -> QueryAnswer:
    """Runs an instant query. It never raises: whatever goes wrong is an answer of ERROR."""
    if Url(server.url).lacks_secrets:
        return _error(server, f"needs a login or query that no saved file has: give {Flag.POLICY}")
    try:
        response = _ask(server, expression)
    except (*NETWORK_ERRORS, ValueError) as error:
        file = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
        return _error(server, f"cannot be asked: {file}", network_cause(error))
    try:
        body = msgspec.json.decode(response.data, type=_Body)
        if response.status != 200 or body.data is None:
            return _error(server, f"answered {response.status}: ", body.error)
        if warnings := [each for each in body.warnings or () if not each.startswith(_NOTE)]:
            return _error(server, "warns that its answer may be partial: ", warnings[0])
        if body.data.result_type not in ("vector", "scalar"):
            return _error(server, f"gave a {body.data.result_type}, not an instant vector")
        samples = _samples(body.data)
    except ValueError:
        return _error(server, f"answered {response.status}, and not with a query's result")
    if not samples:
        return QueryAnswer(QueryStatus.EMPTY, message="the query matched no series")
    if any(math.isnan(sample.value) for sample in samples):
        return QueryAnswer(QueryStatus.NAN, samples, "the query gave NaN")
    return QueryAnswer(QueryStatus.VALUES, samples)


def _ask(server: Prometheus, expression: str) -> urllib3.BaseHTTPResponse:
    url = Url(server.url)
    headers = url.headers
    if server.token_file:
        token = read_token(server.token_file)
        headers["Authorization"] = f"Bearer {''.join(token.split())}"
    # Ours come first, since Prometheus reads the first value of each name.
    fields = [urlencode({"query": expression, "timeout": f"{_TIMEOUT_SECONDS:g}"}), url.query]
    with urllib3.PoolManager(ssl_context=ClientContext(Tls(server.ca_file))) as pool:
        return pool.request(
            "GET",
            f"{url.address.rstrip('/')}/api/v1/query?{'&'.join(filter(None, fields))}",
            headers=headers,
            timeout=_TIMEOUT_SECONDS,
            retries=urllib3.Retry(connect=1, read=0, other=1, redirect=False, backoff_jitter=0.2),
        )


def _samples(data: _Data) -> tuple[Sample, ...]:
    if data.result_type == "scalar":
        return (Sample({}, float(msgspec.json.decode(data.result, type=tuple[float, str])[1])),)
    series = msgspec.json.decode(data.result, type=list[_Series])
    return tuple(Sample(one.metric, float(one.value[1])) for one in series)


def _error(server: Prometheus, cause: str, quoted: str = "") -> QueryAnswer:
    """`quoted` is in the words of the server or a library, which may repeat the request."""
    url = Url(server.url)
    message = f"Prometheus at {url.address} {cause}{url.hidden_in(quoted)}"
    return QueryAnswer(QueryStatus.ERROR, message=message)
