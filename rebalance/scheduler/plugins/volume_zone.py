"""VolumeZone: a volume's zone and region labels must agree with the node's."""

from rebalance.model.base import ZONE
from rebalance.model.selectors import Requirement
from rebalance.scheduler.attempt import Attempt, Objections
from rebalance.scheduler.claims import volumes_of

_REGION = "topology.kubernetes.io/region"
_FALLBACKS = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": _REGION,
    ZONE: ZONE,
    _REGION: _REGION,
}


def objections(attempt: Attempt) -> Objections:
    placement = attempt.placement
    for volume in volumes_of(placement.snapshot, attempt.pod):
        for key, fallback in _FALLBACKS.items():
            values = tuple(each.strip() for each in volume.labels.get(key, "").split("__"))
            if not all(values):  # absent, or malformed, which the scheduler also skips
                continue
            wanted, own = Requirement(key, "In", values), placement.domains(key)
            fits = own.accepted(wanted) | ~own.labelled & placement.domains(fallback).accepted(
                wanted
            )
            zoned = ~placement.everywhere()
            for label in _FALLBACKS:
                zoned |= placement.domains(label).labelled
            yield "node(s) had no available volume zone", zoned & ~fits
