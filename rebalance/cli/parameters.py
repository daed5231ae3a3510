"""The types of the values that flags take."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from rebalance.model.values.urls import Url

FILE = click.Path(dir_okay=False, path_type=Path)
POLICY = click.Path(readable=False, path_type=Path)  # a folder may be called `recommended`
SNAPSHOT_PATH = click.Path(allow_dash=True, readable=False)  # the reader names what is wrong
COUNT = click.IntRange(min=0)


class _Duration(click.ParamType[float]):
    """Seconds, given bare or as Go writes them."""

    name = "duration"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        from rebalance.model.values.durations import parse_duration

        try:
            seconds = float(value)
        except ValueError:
            try:
                seconds = parse_duration(value)
            except ValueError:
                self.fail(f"{value!r} is not a duration such as 90s, 5m or 1h30m", param, ctx)
        if not 0 < seconds < math.inf:
            self.fail(f"{value!r} is not a duration above zero", param, ctx)
        return seconds


DURATION = _Duration()


class _NodesLike(click.ParamType[tuple[int, str]]):
    name = "N:NODE"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[int, str]:
        if not (found := re.fullmatch(r"\s*0*([1-9][0-9]{0,8})\s*:\s*(?:node/)?(\S+)\s*", value)):
            self.fail(f"{value!r} is not a count above zero and a node, as in 3:gpu-1", param, ctx)
        return int(found[1]), found[2]


NODES_LIKE = _NodesLike()


class _Selector(click.ParamType[str]):
    """A label selector that is not empty."""

    name = "selector"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        from rebalance.model.values.selector_syntax import parse_narrowing_selector

        try:
            parse_narrowing_selector(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        return str(value).strip()


SELECTOR = _Selector()


class _NewFile(click.Path):
    """A path that is refused at once if its folder is missing, and not after the work is done."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not (folder := Path(value).parent).is_dir():
            self.fail(f"the folder {str(folder)!r} does not exist", param, ctx)
        return super().convert(value, param, ctx)


NEW_FILE = _NewFile(dir_okay=False, readable=False, path_type=Path)


def http_url(_: click.Context, __: click.Parameter, url: str | None) -> str | None:
    if why := Url(url or "").ambiguity:
        raise click.BadParameter(why)
    with suppress(ValueError):
        parts = urlsplit(Url(url or "").address)
        if url is None or (
            parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        ):
            return url
    raise click.BadParameter("expected a URL such as http://pushgateway.monitoring:9091")
