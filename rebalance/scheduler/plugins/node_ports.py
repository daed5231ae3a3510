"""NodePorts: two pods on one node cannot use the same host port."""

from collections import defaultdict
from functools import cache

from rebalance.model.pods import HostPort, Pod, PodSpec
from rebalance.placement.arrays import NodeCounts
from rebalance.placement.placement import Placement
from rebalance.scheduler.attempt import Attempt, Objections

_ANY_ADDRESS = HostPort(0).address


def _clash(one: HostPort, other: HostPort) -> bool:
    addresses = {one.address, other.address}
    same_port = (one.port, one.protocol) == (other.port, other.protocol)
    return same_port and (len(addresses) == 1 or _ANY_ADDRESS in addresses)


def _ports(spec: PodSpec, *, of_sidecars: bool) -> list[HostPort]:
    sidecars = [each for each in spec.init_containers if each.sidecar and of_sidecars]
    return [port for each in (*sidecars, *spec.containers) for port in each.host_ports]


class _UsedPorts:
    def __init__(self, placement: Placement) -> None:
        self._size = len(placement.nodes)
        self.by_number: defaultdict[int, dict[HostPort, NodeCounts]] = defaultdict(dict)
        # Sidecars count from a patch of 1.33 that is later than 1.33.4.
        self.ports = cache(lambda spec: _ports(spec, of_sidecars=placement.kubernetes > (1, 33, 4)))
        placement.watch(self._change)

    def _change(self, pod: Pod, position: int, sign: int) -> None:
        for port in self.ports(pod.spec):
            self.by_number[port.port].setdefault(port, NodeCounts(self._size)).add(position, sign)


def objections(attempt: Attempt) -> Objections:
    spec = attempt.pod.spec
    if not any(each.host_ports for each in spec.containers + spec.init_containers):
        return
    used = attempt.placement.shared(_UsedPorts)
    taken = attempt.placement.nowhere()
    for wanted in used.ports(spec):
        for port, users in used.by_number[wanted.port].items():
            if _clash(wanted, port):
                taken |= users.counts() > 0
        for position, pods in attempt.nominees.items():
            taken[position] |= any(_clash(wanted, p) for pod in pods for p in used.ports(pod.spec))
    yield "node(s) didn't have free ports for the requested pod ports", taken
