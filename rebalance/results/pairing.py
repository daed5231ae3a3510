"""Pairs the pods that left between two snapshots with the pods that took their place."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.plan.plan import Move, Plan, Record
from rebalance.plan.timing import settle_seconds
from rebalance.policy.schema import Guards
from rebalance.results.run import EVICTED, Eviction, Run


class Replacement(Record, frozen=True, kw_only=True):
    """A pod that left, and what became of its place."""

    victim: str
    workload: str
    source: str
    ours: bool  # the run evicted it, or the plan names it
    pod: str = ""  # empty if no replacement was seen
    node: str = ""  # empty while it waits
    ready: bool = False
    settled: bool = False  # it was seen to stay Ready, with no restart
    predicted: str = ""  # the target of our move
    missed: bool = False  # it landed where it does not help; without a run, off its landing set
    seconds_to_schedule: float | None = None
    seconds_to_ready: float | None = None
    lost_gpu_seconds: int = 0  # by our move
    checkpoint: str = ""  # empty unless our move was of a job's pod


class Pairing(NamedTuple):
    replacements: list[Replacement]
    cleared: list[str]  # our victims that need no replacement, such as finished pods
    removed: list[str]
    added: list[str]


def identity(pod: Pod) -> tuple[str, str, str]:
    """Without a UID, a pod made again under its old name is told apart by its node."""
    return pod.namespace, pod.name, pod.uid or pod.node


def pair(
    before: Snapshot, after: Snapshot, guards: Guards, plan: Plan | None, run: Run | None
) -> Pairing:
    was, now = _present(before), _present(after)
    known = {identity(pod) for pod in before.pods}
    waited = {pod.key for pod in was.values() if pod.waiting and not pod.uid}
    come = (pod for who, pod in now.items() if who not in known and pod.key not in waited)
    arrivals = _Arrivals(after, come)
    left = {pod.key: pod for who, pod in was.items() if who not in now and pod.key not in waited}
    moves = {move.pod: move for move in plan.moves} if plan else {}
    replacements, cleared, removed = [], [], []
    evictions = run.evictions if run else ()
    for eviction in (each for each in evictions if each.result == EVICTED):
        left.pop(eviction.pod, None)
        if eviction.target and not eviction.not_needed:
            replacements.append(_as_watched(eviction, arrivals.take_named(eviction.replacement)))
        else:
            cleared.append(eviction.pod)
    # With a run, its own record says what we did, whatever was planned.
    ours = {} if run else {key: moves[key] for key in left if _names(moves.get(key), left[key])}
    for key in sorted(left, key=lambda key: key not in ours):
        victim, move = left[key], ours.get(key)
        new = arrivals.take_for(before, victim, move.landing_set if move else ())
        if new or move:
            seen = _as_seen(victim, before.workload_key(victim), new, move)
            settled = new is not None and _has_settled(after, guards, new)
            replacements.append(replace(seen, settled=settled))
        else:
            removed.append(key)
    return Pairing(replacements, cleared, removed, arrivals.rest())


def _present(snapshot: Snapshot) -> dict[tuple[str, str, str], Pod]:
    return {identity(pod): pod for pod in snapshot.pods if pod.active}


def _names(move: Move | None, pod: Pod) -> bool:
    return move is not None and move.uid in ("", pod.uid)


def _family(snapshot: Snapshot, pod: Pod) -> tuple[str, str]:
    owner = snapshot.top_owner(pod)
    return owner.kind if owner else "Pod", snapshot.workload_key(pod)


class _Arrivals:
    """The new pods that are not yet paired."""

    def __init__(self, snapshot: Snapshot, pods: Iterable[Pod]) -> None:
        self._snapshot = snapshot
        self._pods = {pod.key: pod for pod in sorted(pods, key=lambda pod: pod.created)}
        self._families: defaultdict[tuple[str, str], dict[str, Pod]] = defaultdict(dict)
        for key, pod in self._pods.items():
            self._families[_family(snapshot, pod)][key] = pod

    def take_named(self, key: str) -> Pod | None:
        if (pod := self._pods.pop(key, None)) is not None:
            del self._families[_family(self._snapshot, pod)][key]
        return pod

    def take_for(self, before: Snapshot, victim: Pod, expected: Sequence[str]) -> Pod | None:
        """The victim's namesake; else its workload's oldest new pod, first on an expected node."""
        if not victim.node:
            return None
        kind, _ = family = _family(before, victim)
        if victim.key in self._pods or kind == "StatefulSet":
            return self.take_named(victim.key)
        siblings = self._families[family]
        if kind == "DaemonSet":
            keys = (key for key, pod in siblings.items() if pod.node == victim.node)
            return self.take_named(next(keys, ""))
        likely = [key for key, pod in siblings.items() if pod.node in expected] if expected else []
        return self.take_named(next(iter(likely or siblings), ""))

    def rest(self) -> list[str]:
        return sorted(self._pods)


def _as_watched(eviction: Eviction, new: Pod | None) -> Replacement:
    """The snapshot is later than the run's record, so it has the last word on readiness."""
    return Replacement(
        victim=eviction.pod,
        workload=eviction.workload,
        source=eviction.source,
        ours=True,
        pod=eviction.replacement,
        node=new.node if new else eviction.landed_on,
        ready=new.ready if new else eviction.settled or eviction.seconds_to_ready is not None,
        settled=eviction.settled,
        predicted=eviction.target,
        missed=eviction.missed,
        lost_gpu_seconds=eviction.lost_gpu_seconds,
        checkpoint=eviction.checkpoint,
        seconds_to_schedule=eviction.seconds_to_schedule,
        seconds_to_ready=eviction.seconds_to_ready,
    )


def _as_seen(victim: Pod, workload: str, new: Pod | None, move: Move | None) -> Replacement:
    return Replacement(
        victim=victim.key,
        workload=workload,
        source=victim.node,
        ours=move is not None,
        pod=new.key if new else "",
        node=new.node if new else "",
        ready=bool(new and new.ready),
        predicted=move.target if move else "",
        lost_gpu_seconds=move.lost_gpu_seconds if move else 0,
        checkpoint=move.checkpoint if move else "",
        missed=bool(move and new and new.node and new.node not in (move.target, *move.landing_set)),
        seconds_to_schedule=_since(new.created, new.scheduled_at) if new else None,
        seconds_to_ready=_since(new.created, new.ready_at) if new and new.ready else None,
    )


def _has_settled(snapshot: Snapshot, guards: Guards, pod: Pod) -> bool:
    seconds = settle_seconds(guards, snapshot.min_ready_seconds(pod))
    return pod.is_available(seconds, snapshot.taken_at) and not pod.has_restarted


def _since(start: float, end: float | None) -> float | None:
    return max(end - start, 0) if start and end is not None else None
