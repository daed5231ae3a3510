"""The answers of `capacity` as one flat table."""

from collections.abc import Iterator

from rebalance.plan.plan import Record
from rebalance.results.capacity import Capacity


class CapacityRow(Record, frozen=True, kw_only=True):
    question: str  # zone, node, giveBack or buy
    pool: str  # empty for a zone's row for the whole cluster
    name: str = ""  # of the zone or the node
    nodes: int  # that are lost, given back, or bought with moves
    nodes_without_moves: int | None = None
    evictions: int | None = None
    pods: int | None = None  # that are made again, or that the new nodes start
    least_with_no_place: int | None = None
    most_with_no_place: int | None = None
    most_with_preemption: int | None = None
    down: tuple[str, ...] = ()
    lost_pods: tuple[str, ...] = ()


def capacity_rows(capacity: Capacity) -> Iterator[CapacityRow]:
    for each in capacity.failures:
        yield CapacityRow(
            question=each.kind,
            pool=each.pool,
            name=each.name,
            nodes=each.nodes,
            pods=each.pods,
            least_with_no_place=each.no_place.least,
            most_with_no_place=each.no_place.most,
            most_with_preemption=each.with_preemption.most if each.with_preemption else None,
            down=each.down,
            lost_pods=tuple(lost.pod for lost in each.lost_pods),
        )
    for pool in capacity.pools:
        spare = len(pool.spare_nodes)
        yield CapacityRow(
            question="giveBack", pool=pool.pool, nodes=spare, evictions=pool.evictions
        )
        if bought := pool.purchase:
            yield CapacityRow(
                question="buy",
                pool=pool.pool,
                nodes=bought.with_moves,
                nodes_without_moves=bought.without_moves,
                evictions=bought.evictions,
                pods=bought.pods,
            )
