"""DynamicResources: a pod goes only where all its claims can be allocated."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from rebalance.model.blockers import Code
from rebalance.model.device_claims import generated_claims
from rebalance.model.devices import QUOTA_SUFFIX, ClaimSpec, DeviceRequest
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask, Positions
from rebalance.placement.devices.allocator import Claims
from rebalance.placement.devices.occupancy import Occupancy
from rebalance.placement.placement import Placement
from rebalance.scheduler.attempt import Attempt, Objections
from rebalance.scheduler.scores import Score, ShareOfMost

REASON = "cannot allocate all claims"
_MOST_CHOICES, _MOST_DEVICES = 8, 32  # of a request, and of a claim


def objections(attempt: Attempt) -> Objections:
    devices = attempt.placement.devices
    if devices and (fit := devices.fit(attempt.pod)):
        yield REASON, ~fit.surely


def score(attempt: Attempt, found: Positions) -> Score:
    devices = attempt.placement.devices
    is_scored = attempt.placement.kubernetes >= (1, 35)
    if not (devices and is_scored and (fit := devices.fit(attempt.pod))):
        return None
    claims = (devices.claims_of(attempt.pod) or ())[: len(attempt.pod.spec.device_claims)]
    ranked = sum("/" in request[0].name for claim in claims for request in claim.requests)
    return ShareOfMost(_MOST_CHOICES * ranked - fit.choices[found])


def unmodelled(placement: Placement, pod: Pod) -> Iterator[tuple[Code, str]]:
    devices, entries = placement.devices, pod.spec.device_claims
    if entries and devices is None:
        names = ", ".join(each.name for each in entries)
        yield Code.DEVICE_CLAIM, f"it claims {names} through DRA, whose objects the snapshot lacks"
    if devices is None:
        return
    for entry in entries:
        if not (entry.template or entry.spec):
            cause = f"it names its claim for {entry.name}, and follows that allocation"
            yield Code.DEVICE_CLAIM, cause
    if (claims := devices.claims_of(pod)) is None:
        templates = ", ".join(each.template for each in entries)
        yield Code.DEVICE_CLAIM, f"its ResourceClaimTemplate {templates} is gone, or was not read"
    elif fault := devices.fault(claims):
        yield Code.DEVICE_CLAIM, fault
    elif claims and not generated_claims(placement.snapshot, pod):
        yield from _over_quota(placement, pod, claims)


def _over_quota(placement: Placement, pod: Pod, claims: Claims) -> Iterator[tuple[Code, str]]:
    """The quotas that refuse a new claim. The victim's may long stay, so it is not deducted."""
    asked = Counter[str]()
    for request in (request for claim in claims for request in claim.requests):
        most = Counter[str]()
        for choice in request:
            most |= Counter({choice.device_class + QUOTA_SUFFIX: choice.count or _MOST_DEVICES})
        asked += most
    for quota in placement.snapshot.quotas.get(pod.namespace, ()):
        for name in asked.keys() & quota.hard.keys():
            if quota.used.get(name, 0) + asked[name] > quota.hard[name]:
                cause = f"ResourceQuota {quota.name} has no {name} for a new claim"
                yield Code.QUOTA_EXCEEDED, cause


def choices_made(placement: Placement, pod: Pod) -> int:
    """How far a running pod is behind its first choices, added up."""
    return sum(
        index
        for claim in generated_claims(placement.snapshot, pod)
        for request in claim.spec.requests
        for index, choice in enumerate(request)
        if any(each.request == choice.name for each in claim.devices or ())
    )


def failures(devices: Occupancy, pod: Pod, nodes: Mask) -> Counter[str]:
    """For each of these nodes, the first request or constraint that cannot be met there."""
    claims = devices.claims_of(pod) or ()
    parts = {
        f"cannot allocate the device request {_name(request)}": ClaimSpec((request,))
        for claim in claims
        for request in claim.requests
    } | {
        f"cannot meet the device constraint on {each.attribute}": ClaimSpec(claim.requests, (each,))
        for claim in claims
        for each in claim.constraints
    }
    return Counter(
        next((why for why, part in parts.items() if not devices.fits_on((part,), node)), REASON)
        for node in np.flatnonzero(nodes).tolist()
    )


def _name(request: tuple[DeviceRequest, ...]) -> str:
    return " or ".join(choice.name for choice in request)
