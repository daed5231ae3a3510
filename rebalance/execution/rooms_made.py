"""Records the room that one run's fixes have made."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

from rebalance.execution.tracking.move_state import MoveState
from rebalance.goals.gpu_fragmentation import GpuFragmentation
from rebalance.model.requests import requests
from rebalance.model.snapshot import Snapshot
from rebalance.placement.placement import Placement
from rebalance.plan.plan import Fix
from rebalance.policy.schema import Policy
from rebalance.results.rooms import RoomMade
from rebalance.results.stranding import fragmentation_goal


def rooms_made(
    fixes: Mapping[Fix, Sequence[MoveState]],
    unfinished: Collection[Fix],
    left_for_later: Collection[Fix],
    after: Snapshot,
    policy: Policy,
) -> Iterator[RoomMade]:
    """Room that can be used only after the run is recorded as a slot, which a later run judges."""
    if not any(fix.serves or fix.goal == GpuFragmentation.name for fix in fixes):
        return
    placement = Placement(after)
    shapes = {each.label: each for each in fragmentation_goal(placement, policy).shapes}
    for fix, moves in fixes.items():
        at, shape = math.floor(moves[0].at), shapes.get(fix.subject)
        served = list(filter(None, map(placement.pod, fix.serves)))
        still_wait = served and all(pod.waiting for pod in served)
        if fix in left_for_later and fix not in unfinished and served and after.own_pod:
            asked = requests(served[0])
            yield RoomMade(
                at=at,
                evictions=len(moves),
                outcome="free",
                node=after.own_pod.node,
                shape=dict(asked),
                resource=max(asked, key=lambda name: "/" in name, default=""),
            )
        elif still_wait or (fix in unfinished and (fix.serves or shape)):
            yield RoomMade(at=at, evictions=len(moves), outcome="unfinished")
        elif fix.serves:
            jobs = len({after.workload_key(pod) for pod in served}) or 1
            yield RoomMade(at=at, evictions=len(moves), outcome="used", jobs=jobs)
        elif shape:
            for index, node in enumerate(fix.clears):
                yield RoomMade(
                    at=at,
                    evictions=len(moves[index :: len(fix.clears)]),
                    outcome="free",
                    node=node,
                    shape=dict(shape.need.requests),
                    resource=shape.resource,
                )
