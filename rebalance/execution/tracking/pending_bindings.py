"""Room that fixes have freed for waiting pods, until those pods are running."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from rebalance.execution.clock import Clock
from rebalance.execution.tracking.pod_faults import states
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.kueue import KueueWorkload
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.values.durations import format_duration
from rebalance.plan.plan import Fix
from rebalance.plan.timing import ready_timeout
from rebalance.policy.schema import Guards


@dataclass(eq=False)
class PendingBinding:
    fix: Fix
    served: list[Pod]  # empty if a queue has yet to make them
    workloads: set[str]  # Kueue's Workloads, whose pods it serves before they exist
    takers: set[str]  # UIDs of all waiting pods: the scheduler may prefer a served pod's like
    owed: int
    due: bool = False  # every move of the fix has been made
    free_since: float | None = None  # and its victims have gone
    after_run: int | None = None  # of the owed pods, those that need the room of our own pod

    @property
    def is_left_for_later(self) -> bool:
        return 0 < self.owed <= (self.after_run or 0)


class Starting(NamedTuple):
    """A pod that has been bound to the room of a fix."""

    fix: Fix
    pod: Pod
    since: float  # on the monotonic clock


class PendingBindings:
    """`waiting` is the cluster's waiting pods by UID, which the caller keeps current."""

    def __init__(self, clock: Clock, waiting: Mapping[str, Pod]) -> None:
        self._clock, self._waiting = clock, waiting
        self._known = {pod.key: pod for pod in waiting.values()}  # also once they are bound
        self._open: list[PendingBinding] = []
        self.starting: dict[str, Starting] = {}  # by UID, until its containers run
        self._queued: set[str] = set()  # Kueue's Workloads that wait for quota
        self.served_nodes: set[str] = set()  # where this run makes room for waiting pods

    def begin(self, fix: Fix, wanted: Mapping[str, Pod]) -> None:
        """`wanted` has, by key, the pods that the fix was proven for, simulated ones included."""
        if fix.serves:
            self.served_nodes.update(fix.clears)
            sources = (wanted[key].simulated for key in fix.serves if key in wanted)
            workloads = {each.key for each in sources if each and each.origin == "pod set"}
            served, takers = self._served(fix), set(self._waiting)
            self._open.append(PendingBinding(fix, served, workloads, takers, len(fix.serves)))

    def end(self, *, completed: bool) -> None:
        """Ends the one fix that is begun. Only the room of a completed fix is awaited."""
        self._open = [binding for binding in self._open if binding.due or completed]
        for binding in self._open:
            binding.due = True

    def cancel(self, fix: Fix) -> None:
        self._open = [binding for binding in self._open if binding.fix is not fix]

    def see_workload(self, old: KueueWorkload | None, new: KueueWorkload | None) -> None:
        if old:
            self._queued.discard(old.key)
        if new and new.waits_for_quota:
            self._queued.add(new.key)

    def see_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.waiting and new and new.node:
            self._see_binding(new)
        if old and (starting := self.starting.get(old.uid)) and not starting.pod.finished:
            if new and not new.terminating and new.phase in ("Pending", "Failed"):
                self.starting[old.uid] = starting._replace(pod=new)
            else:
                del self.starting[old.uid]

    def _see_binding(self, pod: Pod) -> None:
        takes = [each for each in self._open if each.owed and pod.uid in each.takers]
        there = [each for each in takes if pod.node in each.fix.clears]
        if binding := next(iter(there or [each for each in takes if _beside(each, pod)]), None):
            binding.owed -= 1
            self.starting[pod.uid] = Starting(binding.fix, pod, self._clock.monotonic())

    def keep_clear(self) -> frozenset[str]:
        unkept = (binding for binding in self._open if binding.due and binding.owed)
        return frozenset(node for binding in unkept for node in binding.fix.clears)

    def awaited(self) -> list[PendingBinding]:
        """The room that a pod has yet to take, or for which a Workload has yet to get quota.

        Pods that do not exist yet cannot be awaited, so their room stays clear for the whole run.
        """
        unkept = (e for e in self._open if e.due and e.owed and not e.is_left_for_later)
        waiting = self._waiting.values()
        return [e for e in unkept if _alike(waiting, e.served) or e.workloads & self._queued]

    def is_awaited_on(self, nodes: Collection[str]) -> bool:
        return any(not {*each.fix.clears}.isdisjoint(nodes) for each in self.awaited())

    def workloads_on(self, nodes: Collection[str]) -> set[str]:
        """Kueue's Workloads for which completed fixes have made room on one of the nodes."""
        there = (e for e in self._open if e.due and not {*e.fix.clears}.isdisjoint(nodes))
        return {key for each in there for key in each.workloads}

    def leave_for_later(self, own_node: str, count: Callable[[], int]) -> None:
        """Stops awaiting the pods that need the room of our own pod too. `count` says how many."""
        for each in self._open:
            is_free = each.free_since is not None and own_node in each.fix.clears
            if is_free and each.owed and each.after_run is None:
                each.after_run = count()

    @property
    def left_for_later(self) -> list[Fix]:
        return [each.fix for each in self._open if each.is_left_for_later]

    def give_up(self, occupied: Collection[str], patience: float) -> list[Fix]:
        """Forgets the room that has been free for that long, and returns the fixes whose pods wait.

        `occupied` are the nodes that a victim has yet to leave.
        """
        now, old = self._clock.monotonic(), []
        for each in self._open:
            if each.due and each.free_since is None and {*each.fix.clears}.isdisjoint(occupied):
                each.free_since = now
            is_old = each.free_since is not None and now - each.free_since > patience
            is_awaited = each.served or each.workloads & self._queued
            if is_old and is_awaited and not each.is_left_for_later:
                old.append(each)
        broken = [each.fix for each in self.awaited() if each in old] if old else []
        self._open = [each for each in self._open if each not in old]
        return broken

    def give_up_starting(self, guards: Guards) -> Iterator[tuple[Fix, Blocker]]:
        """Forgets each pod that got a fix's room and has failed or is late, and says why."""
        for fix, pod, since in list(self.starting.values()):
            timeout = ready_timeout(guards, pod)
            if not pod.rejection and (pod.finished or self._clock.monotonic() - since > timeout):
                del self.starting[pod.uid]
                late = f"is not Running after {format_duration(timeout)}"
                message = f"it was bound to {pod.node}, and {'failed' if pod.finished else late}"
                yield fix, blocker(Code.NOT_STARTED, pod.key, message + states(pod))

    def oversold(self, fix: Fix) -> bool:
        """Whether room already promised may start the last pods that this fix could start."""
        served = self._served(fix)
        made = [*self.awaited(), *(each for each in self._open if each.is_left_for_later)]
        promised = sum(each.owed for each in made if _alike(each.served, served))
        return promised > 0 and _alike(self._waiting.values(), served) < promised + len(served)

    def _served(self, fix: Fix) -> list[Pod]:
        if fix.serves:
            self._known |= {pod.key: pod for pod in self._waiting.values()}
        return [self._known[key] for key in fix.serves if key in self._known]


def _alike(pods: Collection[Pod], served: Collection[Pod]) -> int:
    needs = {requests(pod) for pod in served}
    return sum(requests(pod) in needs for pod in pods)


def _beside(binding: PendingBinding, pod: Pod) -> bool:
    """Some pods of a job may start outside the cleared nodes, but each of those must get one."""
    return pod.key in binding.fix.serves and binding.owed > len(binding.fix.clears)
