"""A seeded cluster that is full and mixed: five pools, many pod sizes, and pods that wait.

A quarter of the spread workloads have drifted out of their rule, and have room to go back.
"""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from tests.harness.objects import GPU, HOST, ZONE, Cluster, avoiding, spread


class Size(NamedTuple):
    cpu: float
    memory: float
    gpu: int = 0


POOL = "example.com/pool"
POOLS = {  # name: the share of the nodes, and their size
    "general": (0.35, Size(16, 64)),
    "compute": (0.3, Size(32, 96)),
    "memory": (0.15, Size(64, 512)),
    "a10": (0.1, Size(48, 192, 4)),
    "h100": (0.1, Size(96, 1024, 8)),
}
CPU_POOLS = [name for name, (_, size) in POOLS.items() if not size.gpu]
GPU_POOLS = [name for name in POOLS if name not in CPU_POOLS]
GPU_FILL = 0.75
TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}
PRIORITIES = {"standard": 1000, "business": 100_000}
DAEMONS = {"kube-proxy": Size(0.1, 0.125), "cni": Size(0.15, 0.25), "logs": Size(0.2, 0.5)}
REPLICAS = (1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 6, 6, 8, 9, 12, 15, 20, 30)
RULES = ((), (), (), (ZONE,), (ZONE,), (ZONE,), (HOST,), (ZONE, HOST))


@dataclass(eq=False)
class Host:
    name: str
    zone: str
    pool: str
    cpu: float  # this and the rest are what is still free
    memory: float
    gpu: int
    pods: int = 110

    def fits(self, size: Size) -> bool:
        return (
            self.cpu >= size.cpu
            and self.memory >= size.memory
            and self.gpu >= size.gpu
            and self.pods > 0
        )

    def take(self, size: Size, count: int = 1) -> None:
        self.cpu -= count * size.cpu
        self.memory -= count * size.memory
        self.gpu -= count * size.gpu
        self.pods -= count


@dataclass
class Service:
    size: Size
    replicas: int
    pool: str  # its node selector, if any
    rules: dict[str, bool]  # topology key: whether the spread constraint is hard
    apart: str  # its anti-affinity to itself: required, preferred or none
    stateful: bool
    hosts: list[Host] = field(default_factory=list)
    drifted: bool = False


class Builder:
    def __init__(self, nodes: int, seed: int) -> None:
        self.rng, self.cluster, self.hosts = random.Random(seed), Cluster(), list[Host]()
        self.services: list[Service] = []
        self.kept: list[tuple[Host, Size]] = []  # the room that drifted pods have left
        self.teams = max(5, nodes // 20)
        counts = {pool: max(3, int(share * nodes)) for pool, (share, _) in POOLS.items()}
        counts["general"] += nodes - sum(counts.values())
        for pool, (_, size) in POOLS.items():
            for index in range(counts[pool]):
                host = Host(f"{pool}-{index}", "abc"[len(self.hosts) % 3], pool, *size)
                self.hosts.append(host)
                self.cluster.node(
                    host.name,
                    host.zone,
                    *size,
                    labels={POOL: pool},
                    **({"taints": [TAINT]} if size.gpu else {}),
                )
        self.open_to = {
            (pool, zone): self.lots(pool, zone) for pool in ("", *POOLS) for zone in "abc"
        }

    def of(self, pool: str) -> list[Host]:
        """The nodes of a pool, or with no name those of every CPU pool."""
        return [host for host in self.hosts if host.pool in ([pool] if pool else CPU_POOLS)]

    def lots(self, pool: str, zone: str) -> list[Host]:
        """A pool's nodes in a zone, shuffled, each once for every 16 cores so all fill alike."""
        hosts = [
            host for host in self.of(pool) if host.zone == zone for _ in range(int(host.cpu) // 16)
        ]
        return self.rng.sample(hosts, len(hosts))

    def daemon_set(self, name: str, size: Size, hosts: Sequence[Host]) -> None:
        self.cluster.app(
            name,
            [host.name for host in hosts],
            *size,
            namespace="kube-system",
            kind="DaemonSet",
            tolerations=[{"operator": "Exists"}],
            priorityClassName="system-node-critical",
            priority=2_000_001_000,
        )
        for host in hosts:
            host.take(size)

    def draw(self, size: Size, pool: str) -> Service:
        rng = self.rng
        replicas = rng.choice(REPLICAS[:12] if size.gpu or size.cpu > 4 else REPLICAS)
        rules = {key: rng.random() < 0.5 for key in rng.choice(RULES)} if replicas > 2 else {}
        apart = rng.choices(["", "required", "preferred"], [6, 1, 2])[0] if replicas > 1 else ""
        return Service(
            size, replicas, pool, rules, apart, stateful=not size.gpu and rng.random() < 0.08
        )

    def find(self, service: Service, zones: Sequence[str]) -> Host | None:
        """The emptiest of a few nodes that fit, in the first of the zones that has any."""
        taken = service.hosts if service.apart or HOST in service.rules else []
        for zone in zones:
            hosts = self.open_to[service.pool, zone]
            start = self.rng.randrange(len(hosts))
            fitting = (
                h
                for h in chain(hosts[start:], hosts[:start])
                if h.fits(service.size) and h not in taken
            )
            if sample := list(islice(fitting, 32 if service.size.gpu else 4)):
                return max(sample, key=lambda host: (host.gpu, host.cpu / POOLS[host.pool][1].cpu))
        return None

    def place(self, service: Service) -> int:
        """Place replicas by its rules until one does not fit. Returns their number."""
        zones = self.rng.sample("abc", 3)
        for index in range(service.replicas):
            host = self.find(
                service, [zones[index % 3]] if ZONE in service.rules else self.rng.sample(zones, 3)
            )
            if not host:
                break
            host.take(service.size)
            service.hosts.append(host)
        movable = service.rules and len(service.hosts) > 2 and not service.stateful
        if movable and self.rng.random() < 0.32:
            self.drift(service, zones)
        self.services += [service] if service.hosts else []
        return len(service.hosts)

    def drift(self, service: Service, zones: list[str]) -> None:
        """Move a pod or two into the fullest domain, and keep the room that they leave."""
        for index in range(2, len(service.hosts), 3)[: self.rng.randint(1, 2)]:
            if ZONE in service.rules:
                host = self.find(service, zones[:1])
            else:
                host = next(
                    (h for h in service.hosts[::3] if h.fits(service.size) and not service.apart),
                    None,
                )
            if host:
                host.take(service.size)
                self.kept.append((service.hosts[index], service.size))
                service.hosts[index], service.drifted = host, True

    def fill_cpus(self, share: float) -> None:
        """Large pods go first, and each round fills what the last left with smaller ones."""
        rng = self.rng
        short = sum(host.cpu - (1 - share) * POOLS[host.pool][1].cpu for host in self.of(""))
        for largest in (8, 4, 2, 1, 0.5, 0.25, 0.1):
            drawn, wanted = [], short
            while wanted > 0.1:
                cpu = round(
                    min(0.05 + rng.lognormvariate(-0.4, 1), largest * rng.uniform(0.6, 1)), 2
                )
                size = Size(cpu, max(1, round(cpu * rng.uniform(1, 4) * 32)) / 32)
                service = self.draw(size, rng.choice(CPU_POOLS) if rng.random() < 0.25 else "")
                service.replicas = min(service.replicas, int(wanted / cpu))
                wanted -= cpu * service.replicas
                drawn.append(service)
            for service in sorted(drawn, key=lambda service: -service.size.cpu):
                short -= service.size.cpu * self.place(service)

    def fill_gpus(self, pool: str) -> None:
        """Small servers, spread as the stock scheduler does, so each node has a few GPUs free."""
        rng, node = self.rng, POOLS[pool][1]
        short = round(GPU_FILL * node.gpu * len(self.of(pool)))
        while short:
            gpu = min(short, rng.choice([1, 1, 1, 2, 2, node.gpu // 2]))
            part = gpu / node.gpu * rng.uniform(0.4, 0.95)
            service = self.draw(
                Size(round(part * node.cpu, 1), round(part * node.memory), gpu), pool
            )
            service.replicas = min(service.replicas, short // gpu)
            short -= gpu * self.place(service)

    def write(self, name: str, service: Service) -> None:
        rng, cluster, count = self.rng, self.cluster, len(service.hosts)
        namespace, spec = f"team-{rng.randrange(self.teams)}", confined(service.pool)
        if service.rules:
            spec["topologySpreadConstraints"] = [
                spread(name, key, hard) for key, hard in service.rules.items()
            ]
        if service.apart:
            spec["affinity"] = (
                avoiding(name) if service.apart == "required" else avoiding(name, weight=100)
            )
        if priority := rng.choice(["", "", *PRIORITIES]):
            spec |= {"priorityClassName": priority, "priority": PRIORITIES[priority]}
        cluster.app(
            name,
            [host.name for host in service.hosts],
            *service.size,
            namespace=namespace,
            kind="StatefulSet" if service.stateful else "ReplicaSet",
            claim_zones=[host.zone for host in service.hosts] if service.stateful else (),
            **spec,
        )
        if count > 1 and rng.random() < 0.6:
            locked = not service.drifted and rng.random() < 0.05
            cluster.pdb(name, count, 0 if locked else max(1, count // 4), namespace)

    def wait(self, name: str, pool: str) -> None:
        """A pod that wants about half of a node's cores, and all of its GPUs."""
        node, part = POOLS[pool or "compute"][1], self.rng.uniform(0.4, 0.7)
        size = Size(round(part * node.cpu), round(part * node.memory / 2), node.gpu)
        if not any(host.fits(size) for host in self.of(pool)):
            self.cluster.app(name, [None], *size, namespace="batch", **confined(pool))


def confined(pool: str) -> dict:
    """The fields of a pod's spec that keep it in a pool."""
    tolerations = {"tolerations": [TAINT]} if pool in GPU_POOLS else {}
    return {"nodeSelector": {POOL: pool}, **tolerations} if pool else {}


def mixed(nodes: int, seed: int, fill: float) -> Cluster:
    builder = Builder(nodes, seed)
    for name, value in PRIORITIES.items():
        builder.cluster.add("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
    for name, size in DAEMONS.items():
        builder.daemon_set(name, size, builder.hosts)
    builder.fill_cpus(fill)
    for pool in GPU_POOLS:
        builder.fill_gpus(pool)
    for host, size in builder.kept:
        host.take(size, -1)
    builder.rng.shuffle(builder.services)
    for index, service in enumerate(builder.services):
        builder.write(f"svc-{index}", service)
    for index, pool in enumerate([*POOLS, *[""] * (2 + min(nodes, 500) // 40)]):
        builder.wait(f"waiting-{index}", pool)
    return builder.cluster
