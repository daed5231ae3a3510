"""Whether devices can be treated as a plain resource: any as good as any other."""

from functools import cache

from rebalance.model.devices import ClaimSpec
from rebalance.model.pods import Pod
from rebalance.placement.placement import Placement


class Counting:
    """Tells for which pods it is enough to count devices. Use `placement.shared(Counting)`."""

    def __init__(self, placement: Placement) -> None:
        self._devices = placement.devices
        self._is_plain = cache(self._plain)
        claims = (placement.snapshot.resource_claims or {}).values()
        # Else a victim may free devices that its requests do not show.
        self._all_plain = all(map(self._counts_exactly, {claim.spec for claim in claims}))

    def is_enough_for(self, pod: Pod) -> bool:
        claims = self._devices.claims_of(pod) if self._devices else ()
        return not claims or (self._all_plain and all(map(self._is_plain, claims)))

    @staticmethod
    def _counts_exactly(claim: ClaimSpec) -> bool:
        return all(len(request) == 1 and request[0].count for request in claim.requests)

    def _plain(self, claim: ClaimSpec) -> bool:
        devices = self._devices
        is_simple = self._counts_exactly(claim) and not claim.constraints
        if not (devices and is_simple) or devices.fault((claim,)):
            return False
        inventory = devices.inventory
        return all(
            len(candidates) == len(inventory.selected(request.device_class, ())[node])
            and not any(d.shared or d.counters or d.taints for d, _ in candidates)
            for request in claim.choices()
            for node, candidates in inventory.candidates(request).items()
        )
