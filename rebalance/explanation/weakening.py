"""What a failure would do to a cluster that has given nodes back, and would not do now."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rebalance.explanation.failures import Failures, harm_of
from rebalance.model.snapshot import Snapshot
from rebalance.plan.plan import Plan
from rebalance.policy.schema import Policy
from rebalance.results.capacity import Failure, LostAs, Range, Weakening

LARGE = 500  # nodes


def weakened(
    smaller: Snapshot, policy: Policy, now: Sequence[Failure], lost_as: LostAs
) -> Iterator[Weakening]:
    """A large cluster is judged only for the zones that it survives, or else for one."""
    failures = Failures(smaller, policy, lost_as)
    zones = [each for each in now if each.kind == "zone" and not each.pool]
    if zones and len(smaller.nodes) > LARGE:
        zones = [each for each in zones if not each.no_place.most] or [min(zones, key=harm_of)]
    for each in zones:
        if _is_worse(after := failures.no_place_without(each.name), each.no_place):
            yield Weakening(kind="zone", name=each.name, before=each.no_place, after=after)
    if len(smaller.nodes) <= LARGE or not zones:
        before = max((each for each in now if each.kind == "node"), key=harm_of).no_place
        worst = max(failures.of_worst_nodes(), key=harm_of)
        if _is_worse(worst.no_place, before):
            yield Weakening(kind="node", name=worst.name, before=before, after=worst.no_place)


def _is_worse(after: Range, before: Range) -> bool:
    return after.most > before.most or after.least > before.least


def gathered(before: Snapshot, after: Snapshot, plan: Plan, key: str) -> tuple[str, ...]:
    """The workloads whose pods the plan brings from several domains of the label into one."""
    moved = {pod.owner for move in plan.moves if (pod := before.pod_index.by_key.get(move.pod))}

    def domains(snapshot: Snapshot) -> defaultdict[str, set[str | None]]:
        domain, found = {n.name: n.labels.get(key) for n in snapshot.nodes}, defaultdict(set)
        for pod in snapshot.pods:
            if pod.owner in moved and pod.node and pod.active:
                found[snapshot.workload_key(pod)].add(domain.get(pod.node))
        return found

    was = domains(before)
    return tuple(name for name, own in domains(after).items() if len(own) == 1 < len(was[name]))
