"""How much quota a ClusterQueue can get from itself and the cohorts above it, as Kueue counts."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from rebalance.model.kueue import FlavorQuota, Kueue


@dataclass(eq=False)
class _Member:
    """A ClusterQueue or a cohort."""

    name: str
    quota: int = 0  # its own, and what its children lend
    used: int = 0  # by a cohort: what its children use beyond what they keep
    borrowing_limit: int | None = None
    lending_limit: int | None = None
    parent: Self | None = None

    @property
    def kept(self) -> int:
        """The quota that it does not lend to its parent."""
        return 0 if self.lending_limit is None else max(0, self.quota - self.lending_limit)

    def upwards(self) -> Iterator[Self]:
        member: Self | None = self
        while member:
            yield member
            member = member.parent


class QuotaTree:
    """Quota of one resource in one flavor. A queue below a cycle of cohorts has only its own."""

    def __init__(self, kueue: Kueue, flavor: str, resource: str) -> None:
        def member(name: str, groups: tuple[tuple[FlavorQuota, ...], ...]) -> _Member:
            for quota in (each for group in groups for each in group):
                if quota.flavor == flavor and resource in quota.nominal:
                    limits = quota.borrowing_limit.get(resource), quota.lending_limit.get(resource)
                    used = quota.reserved.get(resource, 0)
                    return _Member(name, quota.nominal[resource], used, *limits)
            return _Member(name)

        cohorts = {name: member(name, each.resource_groups) for name, each in kueue.cohorts.items()}
        self._queues = {
            name: member(name, each.resource_groups) for name, each in kueue.cluster_queues.items()
        }
        links = [(cohorts[name], each.parent) for name, each in kueue.cohorts.items()]
        links += [(self._queues[name], each.cohort) for name, each in kueue.cluster_queues.items()]
        for child, parent in links:
            if parent and not kueue.is_below_a_cycle(parent):
                child.parent = cohorts.setdefault(parent, _Member(parent))  # it needs no object
        for child, _ in sorted(links, key=lambda link: -len([*link[0].upwards()])):
            if child.parent:
                child.parent.quota += child.quota - child.kept
                child.parent.used += max(0, child.used - child.kept)

    def available(self, queue: str, taken: Mapping[str, int], *, limited: bool = True) -> int:
        """The queue's quota once queues have `taken` more. Unless `limited`, all borrow freely."""
        more: Counter[_Member] = Counter()
        for name, amount in taken.items():
            passed_on = amount
            for member in self._queues[name].upwards():
                unused = max(0, member.kept - member.used - more[member])
                more[member] += passed_on
                passed_on = max(0, passed_on - unused)
        *below, root = self._queues[queue].upwards()
        free = root.quota - root.used - more[root]
        for member in reversed(below):
            used = member.used + more[member]
            if limited and member.borrowing_limit is not None:
                free = min(free, member.quota - max(used, member.kept) + member.borrowing_limit)
            free += max(0, member.kept - used)
        return free
