"""The parts of `status` that tell which GPUs are wasted, by whom, and what could be had back."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd

from rebalance.model.values.quantities import format_resources
from rebalance.model.values.wording import counted, gpu_time, listed
from rebalance.report import tables
from rebalance.report.page import Block, Detail, note, table
from rebalance.results.pools import Pool
from rebalance.results.status import Status
from rebalance.results.waste import Pin, Regainable

_NAMED = 3
_PINS_SHOWN = 3  # in a terminal
_AGES = (("d", 86400), ("h", 3600), ("m", 60))


def waste_answer(status: Status) -> Iterator[str]:
    if not (whole := [pool for pool in status.pools if not pool.sharing]):
        return
    free, total = sum(pool.free for pool in whole), sum(pool.total for pool in whole)
    stranded = {
        ("is", "are", "too scattered for the largest job"): sum(pool.scattered for pool in whole),
        ("has", "have", "no CPU or memory left"): sum(pool.unusable for pool in whole),
    }
    parts = [f"{counted(n, one, many)} {how}" for (one, many, how), n in stranded.items() if n]
    answer = f"{free} of {counted(total, 'GPU')} {'is' if free == 1 else 'are'} free"
    yield f"{answer}, but {' and '.join(parts)}." if parts else f"{answer}."
    if wanted := sum(pool.lost - pool.unusable - pool.idle for pool in whole):
        yield f"Waiting pods could use {wanted} of them."
    if idle := sum(pool.idle for pool in whole):
        yield f"Half-started gangs hold {idle} idle."
    priced = [pool for pool in whole if pool.lost and pool.stranded_hourly_cost]
    if cost := sum(pool.stranded_hourly_cost or 0 for pool in priced):
        lost = counted(sum(pool.lost for pool in priced), "lost GPU costs", "lost GPUs cost")
        yield f"At the policy's prices, {lost} {cost:,.2f} an hour."


def waste_figures(status: Status) -> dict[str, int]:
    whole = [pool for pool in status.pools if not pool.sharing]
    return {
        "Whole GPUs": sum(pool.total for pool in whole),
        "Free GPUs": sum(pool.free for pool in whole),
        "Lost GPUs": sum(pool.lost for pool in whole),
        "Nodes that the policy could regain": sum(len(r.nodes) for r in status.regainable[:1]),
    }


def waste_blocks(status: Status, detail: Detail) -> list[Block]:
    pools = sorted(status.pools, key=lambda pool: (-pool.lost, -pool.stranded))
    models = Counter(pool.model for pool in pools)
    names = {
        (p.resource, p.model): p.model
        if p.model and models[p.model] == 1 and not detail.is_full
        else tables.pool_name(p.resource, p.model)
        for p in pools
    }
    whole = (_pool(p, names[p.resource, p.model], detail) for p in pools if not p.sharing)
    blocks = table("GPU pools", tables.without_empty_columns(pd.DataFrame(whole)), detail.long_rows)
    pins = tables.without_empty_columns(pd.DataFrame(_pin(each, detail) for each in status.pins))
    blocks += table("Pinning workloads", pins, detail.rows if detail.is_full else _PINS_SHOWN)
    blocks += _regainable(status.regainable, detail)
    slices = (_slices(p, names[p.resource, p.model]) for p in pools if p.sharing)
    return blocks + note("Slices", slices, detail.rows)


def _pool(pool: Pool, name: str, detail: Detail) -> dict[str, object]:
    row: dict[str, object] = {
        "GPU pool": name,
        "Total": pool.total,
        "Free": pool.free,
        "Scattered": pool.scattered or "-",
        "Unusable": pool.unusable or "-",
        "Idle": pool.idle or "-",
        "Lost": pool.lost or "-",
        "Cost/h": tables.cost(pool),
        "Largest job": pool.largest_job,
        "Unavailable": pool.unavailable or "-",
    }
    slots = "; ".join(f"{each.count} x ({format_resources(each.requests)})" for each in pool.slots)
    return row | {"More pods that fit": slots} if detail.is_full else row


def _slices(pool: Pool, name: str) -> str:
    gpus = f" of {counted(pool.total, 'GPU')}" if pool.total else ""
    slices = f"{counted(pool.slices, 'slice')}{gpus} ({pool.sharing})"
    return f"{name}: {slices}, of which {pool.free_slices} can still be had"


def _pin(pin: Pin, detail: Detail) -> dict[str, object]:
    way = shlex.join(pin.flags) or "the policy"
    way += f", losing {gpu_time(pin.lost_gpu_seconds)}" if pin.lost_gpu_seconds else ""
    nodes = listed(pin.nodes, detail.rows and _NAMED)
    row: dict[str, object] = {
        "Pinning workload": f"{pin.namespace}/{pin.workload}",
        "Age": _age(pin.age_seconds),
        "On": nodes if detail.is_full or len(pin.nodes) == 1 else counted(len(pin.nodes), "node"),
        "GPUs stranded": f"{round(pin.stranded_gpus, 1):g}",
    }
    if detail.is_full:
        freed = way if pin.flags or not pin.code else pin.remedy
        return row | {"Kept because": pin.message or "-", "Moves with": freed}
    return row | {"Moves with": f"nothing yet ({pin.code})" if pin.code and not pin.flags else way}


def _age(seconds: int) -> str:
    return next((f"{seconds // size}{unit}" for unit, size in _AGES if seconds >= size), "0m")


def _regainable(rows: Sequence[Regainable], detail: Detail) -> list[Block]:
    """It leaves out each flag that regains no more than the policy does."""
    rows = [each for each in rows if not each.flags or len(each.nodes) > len(rows[0].nodes)]
    if detail.is_full:
        frame = pd.DataFrame(
            {
                "With": shlex.join(each.flags) or "the policy",
                "Nodes": len(each.nodes),
                "GPUs": each.gpus,
                "Evictions": each.evictions,
                "Lost work": gpu_time(each.lost_gpu_seconds) if each.lost_gpu_seconds else "-",
                "Down meanwhile": listed(each.outages, detail.rows and _NAMED) or "-",
            }
            for each in rows
        )
        title = "an estimate of the nodes on which every GPU could be freed"
        return table("Regainable", tables.without_empty_columns(frame), None, title)
    return note("Regainable", map(_regain, rows))


def _regain(row: Regainable) -> str:
    how = f"with {shlex.join(row.flags)}" if row.flags else "under the policy"
    if not row.nodes:
        return f"{how}: no whole node"
    price = [counted(row.evictions, "eviction")]
    price += [gpu_time(row.lost_gpu_seconds)] if row.lost_gpu_seconds else []
    price += [counted(len(row.outages), "outage")] if row.outages else []
    gain = f"{counted(len(row.nodes), 'node')} ({counted(row.gpus, 'GPU')})"
    return f"{how}: {gain} for {', '.join(price)}"
