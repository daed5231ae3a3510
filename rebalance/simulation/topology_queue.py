"""Which of the jobs that wait for room in a topology Kueue would admit, as a fix frees room."""

from collections.abc import Callable

from rebalance.demand.kueue_quota import KueueQuota
from rebalance.demand.waiters import Demand, all_fit
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.plan.plan import Fix
from rebalance.simulation.simulation import Simulation


class TopologyQueue:
    """Kueue tries every such job at every gap, and fences do not keep any out."""

    def __init__(self, simulation: Simulation, fix: Fix) -> None:
        self._scheduler, self._placement = simulation.scheduler, simulation.placement
        self._subject, self._request = fix.subject, simulation.request
        self._all = simulation.pending.unplaced if fix.serves else []
        self._served = [each for each in self._all if each.pods[0].key in fix.serves]
        others = [d for d in self._all if d not in self._served and not self._has_started(d)]
        # The first of each kind stands for those behind it.
        kinds = {(d.queue, len(d.pods), d.pods[0].spec): d for d in reversed(others)}
        self._rivals = [each for each in kinds.values() if not self._would_start(each)]

    def rival(self, node: str, is_like: Callable[[Pod], bool], *, last: bool) -> Blocker | None:
        """The blocker if another job would take the room. At the last gap, only one ahead can."""
        for rival in self._rivals:
            if last and not self._is_ahead(rival):
                continue
            is_as_good = last and self._request.accepts_rivals and all(map(is_like, rival.pods))
            is_as_good &= len(rival.pods) == sum(len(each.pods) for each in self._served)
            if not is_as_good and self._would_start(rival):
                message = f"{rival.subject} waits too, and Kueue would give it the room on {node}"
                return blocker(Code.GAP_TAKEN, self._subject, message)
        return None

    def short_of_quota(self) -> Blocker | None:
        """Why a served job would lack quota, once those that earlier fixes start have theirs."""
        before = [each for each in self._all if self._has_started(each)]
        for served in self._served:
            if short := self._shortage(served, before):
                return short
            before.append(served)
        return None

    def _is_ahead(self, rival: Demand) -> bool:
        """Between queues, Kueue's order depends on borrowing and fair sharing."""
        return not self._served or any(
            rival.queue != each.queue
            or (-rival.priority, rival.since) <= (-each.priority, each.since)
            for each in self._served
        )

    def _has_started(self, demand: Demand) -> bool:
        return self._placement.pod(demand.pods[0].key) is not None

    def _would_start(self, demand: Demand) -> bool:
        if not all_fit(self._scheduler, demand.pods):
            return False
        return not self._shortage(demand, [d for d in self._all if self._has_started(d)])

    def _shortage(self, demand: Demand, before: list[Demand]) -> Blocker | None:
        assert demand.unplaced is not None
        after = [each.unplaced for each in before if each.unplaced]
        found = self._placement.shared(KueueQuota).assigned(demand.unplaced, after)
        return found if isinstance(found, Blocker) else None
