"""Who takes the room that a fix frees. Nothing keeps it free, so each gap goes to whoever fits."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from rebalance.cli.flags import Flag
from rebalance.kubelet.node_needs import misplacement
from rebalance.model.base import Resources
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.plan.plan import Fix, Move
from rebalance.scheduler.starting import EquivalenceKey, equivalence_key, start, start_all, start_on
from rebalance.simulation.reserved_room import reserved_nodes
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.topology_queue import TopologyQueue
from rebalance.simulation.transition import Transition


class Taken(NamedTuple):
    started: int = 0  # pods that the fix serves, or their like
    rivals: tuple[str, ...] = ()
    failure: Blocker | None = None


class FreedCapacity:
    def __init__(self, simulation: Simulation, fix: Fix) -> None:
        self._simulation = simulation
        self._placement = simulation.placement
        self._fix, self._serves = fix, frozenset(fix.serves)
        known = (self._placement.pod(key) or simulation.wanted.get(key) for key in fix.serves)
        self._served = [pod for pod in known if pod and not pod.terminating]
        self._existing = [pod for pod in self._served if self._placement.pod(pod.key)]
        self._needs = {_scarce_part(requests(pod)) for pod in self._served}
        self._priority = min((pod.spec.priority for pod in self._served), default=0)
        self._preempts = bool(self._served and not simulation.request.is_for_later) and all(
            pod.spec.may_preempt and not self._wants_devices(pod) for pod in self._served
        )
        index = self._placement.index
        cleared = [index[name] for name in fix.clears if name in index]
        own = self._placement.own_pod
        self._own_pod = own if own and own.node in fix.clears else None
        # Waiting for a reason that the model does not know, so a gap changes nothing for them.
        self._stuck = {
            (pod.key, node)
            for node in cleared
            for pod in simulation.waiting.with_room_on(node)
            if pod.key not in self._serves and simulation.waiting.could_take(pod, node)
        }
        self._queue = TopologyQueue(simulation, fix)
        self._preemptable = {node for node in cleared if self._could_preempt(node)}

    @property
    def served_are_gone(self) -> bool:
        return len(self._served) < len(self._fix.serves)

    def after(self, moves: Sequence[Move], index: int) -> Taken:
        """Starts whoever fits on the source of this move, now that its victim has gone."""
        name, uncleared = moves[index].source, {later.source for later in moves[index + 1 :]}
        if name in self._fix.clears:
            taken = self._fill(name, uncleared, allows_race=not moves[index].is_of_gang)
        else:
            self._start_anyone(self._placement.index[name])
            taken = Taken()
        if taken.failure or uncleared or not self._own_pod:
            return taken
        late = self._fill_after_run(self._own_pod)
        rivals = tuple(dict.fromkeys(taken.rivals + late.rivals))
        return Taken(taken.started + late.started, rivals, late.failure)

    def stop_gang(self, members: Sequence[Transition], moves: Sequence[Move], span: range) -> Taken:
        """Removes a gang's members, and gives out their room. `span` is their part of `moves`."""
        for each in members:
            each.depart()
        own, later = moves[span.start : span.stop], moves[span.stop :]
        clearing = [move for move in own if move.source in self._fix.clears]
        started, rivals = 0, list[str]()
        for index in range(len(clearing)):
            taken = self.after([*clearing, *later], index)
            if taken.failure:
                return taken
            started, rivals = started + taken.started, [*rivals, *taken.rivals]
        if not (later or self._simulation.request.is_for_later):
            started += self.start_the_rest()
        for name in dict.fromkeys(move.source for move in own if move not in clearing):
            self._start_anyone(self._placement.index[name])
        return Taken(started, tuple(dict.fromkeys(rivals)))

    def start_the_rest(self) -> int:
        """As `place_the_rest`. The pods of manifests count only if their room can be reserved."""
        started = self.place_the_rest()
        is_for_later = self._simulation.request.is_for_later and started
        return 0 if is_for_later and not reserved_nodes(self._simulation) else started

    def place_the_rest(self) -> int:
        """After the last move, starts all or none of the served pods that do not exist yet."""
        rest = [pod for pod in self._served if self._placement.pod(pod.key) is None]
        with self._placement.after_run() if self._own_pod and rest else nullcontext():
            if not start_all(self._simulation.scheduler, rest):
                return 0
        return len(rest)

    def unmet_need(self) -> Blocker | None:
        """Why a served pod that has been given a node would not start there."""
        return misplacement(self._placement, self._fix.subject, self._served)

    def _fill(self, name: str, uncleared: set[str], *, allows_race: bool = True) -> Taken:
        """Gives out the gap on a node that the fix clears. `uncleared` have victims yet to go."""
        position, last = self._placement.index[name], name not in uncleared
        waiting, takers = self._simulation.waiting, self._takers(position)
        rivals = [pod for pod in takers if pod.key not in self._serves]
        # At the last gap of a fix for one pod, whoever wins the race is as good a gain. That is
        # not worth the restart of a gang.
        is_for_later = self._simulation.request.is_for_later
        if is_for_later or not (allows_race and last and len(self._served) == 1):
            for pod in rivals:
                if (is_for_later or not self._is_like(pod)) and waiting.could_take(pod, position):
                    message = f"{pod.title} waits too, and would take the room on {name} first"
                    remedy = f"serve it first, with {Flag.FOR} {pod.key}" if is_for_later else ""
                    failure = blocker(Code.GAP_TAKEN, self._fix.subject, message, remedy)
                    return Taken(failure=failure)
        rival = self._queue.rival(name, self._is_like, last=not uncleared)
        if refused := rival or (None if uncleared else self._queue.short_of_quota()):
            return Taken(failure=refused)
        started = 0
        while taker := next((pod for pod in takers if self._is_welcome(pod, position)), None):
            start_on(self._placement, taker, position)
            started, takers = started + 1, self._takers(position)
        if started and any(pod.spec.spread for pod in self._served):
            started += self._start_as_spread_allows(uncleared)
        if not last and position not in self._preemptable and self._could_preempt(position):
            message = f"before {name} is cleared, the waiting pod could preempt pods there"
            return Taken(failure=blocker(Code.WOULD_PREEMPT, self._fix.subject, message))
        return Taken(started, tuple(pod.key for pod in rivals))

    def _fill_after_run(self, own: Pod) -> Taken:
        """Gives out the last gap of all, which the run's own pod leaves.

        A served pod that needs this gap is in no race: any pod that fits beside ours comes first.
        """
        placement, position = self._placement, self._placement.index[own.node]
        could_take, subject = self._simulation.waiting.could_take, self._fix.subject
        first = next((pod for pod in self._takers(position) if could_take(pod, position)), None)
        waiting = [p for p in self._served if (now := placement.pod(p.key)) and now.waiting]
        with placement.after_run():
            taken = self._fill(own.node, set())
        if not (taken.started and waiting):
            return taken
        if first:
            room = f"the room on {own.node} while this run's own pod is still there"
            message = f"{first.title} waits too, and would take {room}"
            return Taken(failure=blocker(Code.GAP_TAKEN, subject, message, Code.OWN_POD.remedy))
        if any(p.spec.may_preempt and p.spec.priority > own.spec.priority for p in waiting):
            message = f"the waiting pod would preempt this run's own pod on {own.node}, in mid-fix"
            remedy = "give the run's pod a higher priority, as the chart does by default"
            return Taken(failure=blocker(Code.WOULD_PREEMPT, subject, message, remedy))
        return taken

    def _start_as_spread_allows(self, uncleared: set[str]) -> int:
        """Starts served pods whose room is made, and that a spread rule kept from it until now."""
        index, started = self._placement.index, 0
        cleared = [index[n] for n in self._fix.clears if n in index and n not in uncleared]

        def spots() -> Iterator[tuple[Pod, int]]:
            for position in cleared:
                for pod in self._takers(position):
                    if pod.key in self._serves and self._is_welcome(pod, position):
                        yield pod, position

        while spot := next(spots(), None):
            start_on(self._placement, *spot)
            started += 1
        return started

    def _takers(self, position: int) -> list[Pod]:
        """The waiting pods that could take the node's room, the served ones first."""
        pods = [
            pod
            for pod in self._simulation.waiting.with_room_on(position)
            if (pod.key, position) not in self._stuck and not self._yields(pod)
        ]
        return sorted(pods, key=lambda pod: pod.key not in self._serves)

    def _start_anyone(self, position: int) -> None:
        scheduler, refused = self._simulation.scheduler, set[EquivalenceKey]()
        while pods := [
            pod
            for pod in self._simulation.waiting.with_room_on(position)
            if equivalence_key(pod) not in refused
        ]:
            if scheduler.unmodelled(pods[0]) or not start(scheduler, pods[0]):
                refused.add(equivalence_key(pods[0]))

    def _is_welcome(self, pod: Pod, position: int) -> bool:
        """A plan for one job counts on that job winning the race, and only names its rivals."""
        scheduler, request = self._simulation.scheduler, self._simulation.request
        return (
            (self._is_like(pod) if request.accepts_rivals else pod.key in self._serves)
            and not scheduler.unmodelled(pod)
            and bool(scheduler.feasible(pod)[position])
        )

    def _yields(self, pod: Pod) -> bool:
        """Whether the served pod would preempt it, should it take the gap."""
        return self._preempts and pod.spec.priority < self._priority

    def _is_like(self, pod: Pod) -> bool:
        return pod.spec.priority >= self._priority and _scarce_part(requests(pod)) in self._needs

    def _wants_devices(self, pod: Pod) -> bool:
        return bool(self._placement.devices and self._placement.devices.claims_of(pod))

    def _lacks_devices(self, pod: Pod, position: int) -> bool:
        """Nobody is preempted for a device."""
        fit = self._placement.devices.fit(pod) if self._placement.devices else None
        return fit is not None and not fit.possibly[position]

    def _could_preempt(self, position: int) -> bool:
        residents = self._placement.pods_on(position)
        for pod in self._existing:
            now = self._placement.pod(pod.key)
            if not (now and now.waiting and pod.spec.may_preempt):
                continue
            lower = [each for each in residents if each.spec.priority < pod.spec.priority]
            if lower and not self._lacks_devices(pod, position):
                with self._placement.trial():
                    for each in lower:
                        self._placement.remove(each)
                    if self._simulation.scheduler.feasible(pod)[position]:
                        return True
        return False


def _scarce_part(amounts: Resources) -> tuple[tuple[str, int], ...]:
    """Pods are alike as demand if they ask for the same devices, or, asking for none, the same."""
    devices = [item for item in amounts.items() if "/" in item[0]]
    return tuple(sorted(devices or amounts.items()))
