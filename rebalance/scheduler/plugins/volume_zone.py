"""VolumeZone: a volume's zone and region labels must agree with the node's."""

from rebalance.model.base import BETA_REGION, BETA_ZONE, REGION, ZONE
from rebalance.model.values.selectors import Requirement
from rebalance.placement.claims import volumes_of
from rebalance.scheduler.attempt import Attempt, Objections

_FALLBACKS = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}


def objections(attempt: Attempt) -> Objections:
    placement = attempt.placement
    for volume in volumes_of(placement.snapshot, attempt.pod):
        for key, fallback in _FALLBACKS.items():
            values = tuple(each.strip() for each in volume.labels.get(key, "").split("__"))
            if not all(values):  # absent, or malformed, which the scheduler also skips
                continue
            wanted, own = Requirement(key, "In", values), placement.domains(key)
            by_fallback = placement.domains(fallback).accepted(wanted)
            fits = own.accepted(wanted) | ~own.labelled & by_fallback
            zoned = placement.nowhere()
            for label in _FALLBACKS:
                zoned |= placement.domains(label).labelled
            yield "node(s) had no available volume zone", zoned & ~fits
