"""A page as one HTML file that needs nothing else, and runs no script."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, groupby
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from rebalance.cli.flags import Flag
from rebalance.model.base import CPU
from rebalance.report.page import Block, Detail, Note, Page, Table
from rebalance.report.tables import pool_name
from rebalance.report.text import printable
from rebalance.results.layout import Layout, Tile
from rebalance.results.pools import Pool

_NAMED_NODES = 24  # a group of up to so many is drawn large, with names
_MOST_CELLS = 16  # more GPUs than that are drawn as a plain bar
_ZONE_COLOURS = 8
_FIRST = (
    "Waiting",
    "Blocked",
    "Option",
    "Advice",
    "Detail",
    "Failures",
    "Pools",
    "Give",
    "Buy",
)  # labels


class _Bar(NamedTuple):
    node: str
    style: str
    tip: str
    changed: bool
    tile: Tile


class _Side(NamedTuple):
    pool: Pool | None
    bars: list[_Bar]


class _Group(NamedTuple):
    name: str
    named: bool
    sides: list[_Side]


def render(page: Page, layouts: Sequence[Layout], detail: Detail) -> str:
    environment = Environment(
        loader=PackageLoader("rebalance.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    workloads = sorted(layouts[0].zones) if layouts else []
    zones = sorted({zone for each in layouts for pods in each.zones.values() for zone in pods})
    figures = [each for each in page.blocks if not each.label and isinstance(each, Table)]
    blocks = [each for each in page.blocks if each.label]
    return environment.get_template("report.html").render(
        all_flag=Flag.ALL,
        page=page,
        figures=[row for table in figures for row in table.rows],
        first=_sections(filter(_comes_first, blocks)),
        rest=_sections(filterfalse(_comes_first, blocks)),
        captions=["Before" if page.is_past else "Now", "After"],
        groups=list(_groups(layouts)),
        zones={zone: number % _ZONE_COLOURS for number, zone in enumerate(zones)},
        spreads={name: _spreads(name, layouts) for name in workloads[: detail.rows]},
        spreads_left_out=len(workloads) - len(workloads[: detail.rows]),
    )


def _comes_first(block: Block) -> bool:
    """What waits, and what someone who is paged must see, goes above the map of the nodes."""
    return block.label.startswith(_FIRST) or (isinstance(block, Note) and block.warns)


def _sections(blocks: Iterable[Block]) -> list[tuple[str, list[Block]]]:
    def kind(block: Block) -> str:
        return "notes" if isinstance(block, Note) else "fixes" if block.is_fix else "tables"

    return [(name, list(alike)) for name, alike in groupby(blocks, kind)]


def _spreads(workload: str, layouts: Sequence[Layout]) -> list[list[tuple[str, int]]]:
    return [sorted(each.zones.get(workload, Counter()).items()) for each in layouts]


def _groups(layouts: Sequence[Layout]) -> Iterator[_Group]:
    """The groups of nodes to draw: GPU pools first, the largest first."""
    keys = dict.fromkeys(key for layout in layouts for key in layout.tiles)
    for key in sorted(keys, key=lambda key: (key[0] == CPU, -len(layouts[0].tiles.get(key, ())))):
        yield _group(key, layouts)


def _group(key: tuple[str, str], layouts: Sequence[Layout]) -> _Group:
    sides = [layout.tiles.get(key, {}) for layout in layouts]
    first, last = sides[0], sides[-1]
    nodes = sorted(first.keys() | last.keys())
    changed = {node for node in nodes if first.get(node) != last.get(node)}
    named = len(nodes) <= _NAMED_NODES
    if not named:
        # One order for both sides: the nodes that change, then the rest from empty to full.
        nodes.sort(key=lambda n: (n not in changed, _fullness(first.get(n))))
    drawn = []
    for layout, tiles in zip(layouts, sides, strict=True):
        pool = layout.pools.get(key)
        unit = "slices" if pool and pool.sharing else "GPUs"
        bars = [_bar(n, key[0], unit, tiles[n], n in changed) for n in nodes if n in tiles]
        drawn.append(_Side(pool, bars))
    return _Group("Nodes without GPUs" if key[0] == CPU else pool_name(*key), named, drawn)


def _fullness(tile: Tile | None) -> float:
    return tile.used / tile.total if tile and tile.total else 1


def _bar(node: str, resource: str, unit: str, tile: Tile, changed: bool) -> _Bar:
    def percent(amount: int) -> str:
        return f"{min(100 * amount / max(tile.total, 1), 100):.4g}%"

    cells = tile.total if 0 < tile.total <= _MOST_CELLS else 1
    tip = f"{tile.used} of {tile.total} {unit} used"
    if resource == CPU:
        tip = f"{tile.used / 1000:g} of {tile.total / 1000:g} cores requested"
    tip += (", takes no pods" if tile.closed else "") + (", held" if tile.held else "")
    style = f"--n:{cells};--old:{percent(tile.used - tile.started)};--used:{percent(tile.used)}"
    style += f";--ok:{percent(tile.used + tile.usable)}"
    return _Bar(node, style, f"{node}: {tip}", changed, tile)
