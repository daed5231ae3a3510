"""Every way in which claims can be allocated on one node.

The scheduler takes the first solution in an order that is partly random, so no caller may count on
one of them. Of devices that no claim at hand can tell apart, only one is tried.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

from rebalance.model.devices import ClaimSpec, Device, DeviceConstraint, DeviceRequest
from rebalance.placement.devices.inventory import Candidate, Inventory, Use

_MOST_STEPS = 20_000

Used: TypeAlias = Counter[Hashable]
Claims: TypeAlias = tuple[ClaimSpec, ...]  # of one pod


class TooManyWays(Exception):
    """The search was cut short, so nothing is proven."""


class _Wanted(NamedTuple):
    claim: int
    request: DeviceRequest
    constraints: tuple[DeviceConstraint, ...]
    candidates: Sequence[Candidate]


_Taken: TypeAlias = tuple[tuple[_Wanted, Device], ...]


def with_use(used: Used, use: Use) -> Used:
    after = used.copy()
    for counter, amount in use:
        after[counter] += amount
    return after


class Allocator:
    """A search on one node, for one question. `at_hand` are all the claims that it concerns."""

    def __init__(self, inventory: Inventory, node: str, at_hand: Iterable[ClaimSpec]) -> None:
        self._inventory, self._node = inventory, node
        self._steps = 0
        claims = list(dict.fromkeys(at_hand))
        self._attributes = {each.attribute for claim in claims for each in claim.constraints}
        requests = dict.fromkeys(request for claim in claims for request in claim.choices())
        self._selections = [{each.device.id for each in self._candidates(r)} for r in requests]

    def has_room(self, used: Used, use: Use) -> bool:
        limits = self._inventory.limits
        return all(used[counter] + amount <= limits.get(counter, 0) for counter, amount in use)

    def best_choices(self, claims: Claims, used: Used) -> tuple[int, ...] | None:
        """The first choices, by request, that can be allocated together. None if none can."""
        for choices, wanted in self._choices(claims):
            if next(self._solutions(wanted, used, ()), None) is not None:
                return choices
        return None

    def outcomes(self, claims: Claims, used: Used) -> Iterator[Used]:
        """What may be in use afterwards, under any choices that can be allocated."""
        for _, wanted in self._choices(claims):
            yield from self._solutions(wanted, used, ())

    def _candidates(self, request: DeviceRequest) -> Sequence[Candidate]:
        return self._inventory.candidates(request).get(self._node, ())

    def _choices(self, claims: Claims) -> Iterator[tuple[tuple[int, ...], list[_Wanted]]]:
        def wanted(index: int, request: DeviceRequest) -> _Wanted:
            constraints = tuple(each for each in claims[index].constraints if each.covers(request))
            return _Wanted(index, request, constraints, self._candidates(request))

        options = [
            [wanted(index, choice) for choice in request]
            for index, claim in enumerate(claims)
            for request in claim.requests
        ]
        for choices in product(*(range(len(each)) for each in options)):
            self._step()
            yield choices, [each[choice] for each, choice in zip(options, choices, strict=True)]

    def _solutions(self, wanted: Sequence[_Wanted], used: Used, taken: _Taken) -> Iterator[Used]:
        if not wanted:
            yield used
            return
        first = wanted[0]
        if count := first.request.count or len(first.candidates):
            yield from self._picks(wanted, first.candidates, count, used, taken)

    def _picks(
        self,
        wanted: Sequence[_Wanted],
        among: Sequence[Candidate],
        count: int,
        used: Used,
        taken: _Taken,
    ) -> Iterator[Used]:
        if not count:
            yield from self._solutions(wanted[1:], used, taken)
            return
        first, tried = wanted[0], set[Hashable]()
        usable = [
            c for c in among if self.has_room(used, c.use) and _agrees(first, c.device, taken)
        ]
        for index, (device, use) in enumerate(usable[: max(0, len(usable) - count + 1)]):
            if (kind := self._kind(device)) not in tried:
                tried.add(kind)
                self._step()
                rest, more = usable[index + 1 :], (*taken, (first, device))
                yield from self._picks(wanted, rest, count - 1, with_use(used, use), more)

    def _kind(self, device: Device) -> Hashable:
        if device.shared or device.counters:
            return device.id
        values = [device.attributes.get(name) for name in self._attributes]
        return (*values, *(device.id in each for each in self._selections))

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise TooManyWays


def _agrees(wanted: _Wanted, device: Device, taken: _Taken) -> bool:
    """Whether the device can join those that its claim has so far."""
    own = [(each, other) for each, other in taken if each.claim == wanted.claim]
    if not device.shared and any(other is device for _, other in own):  # even for admin access
        return False
    for constraint in wanted.constraints:
        if (value := device.attributes.get(constraint.attribute)) is None:
            return False
        others = (d.attributes[constraint.attribute] for w, d in own if constraint in w.constraints)
        if any((other == value) == constraint.distinct for other in others):
            return False
    return True
