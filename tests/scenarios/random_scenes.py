"""Seeded clusters in three zones, tight enough that the loss of some nodes often strands pods."""

import random

from tests.harness.objects import (
    HOST,
    ZONE,
    Cluster,
    avoiding,
    container,
    joining,
    spread,
    taint,
    tolerating,
)

POOL = "karpenter.sh/nodepool"
_POOLS = {"small": (4, 16, 0), "large": (8, 32, 0), "gpu": (16, 64, 4)}
_RULES = (
    *["none"] * 6,
    *("zone spread", "zone spread", "host spread", "both spreads", "loose spread", "min domains"),
    *("honours taints", "host apart", "zone apart", "avoids other", "joins other", "joins itself"),
    *("host port", "one zone", "volumes", "plain set", "tolerates all", "bare"),
)


class Scene(Cluster):
    """With `waiting`, some pods fit nowhere. Otherwise every pod has a node.

    `jitter` is the share by which a workload may ask for less CPU than a round amount.
    """

    def __init__(self, seed, *, waiting=False, jitter=0):
        super().__init__()
        self.seed, self._jitter = seed, jitter
        self.rng = rng = random.Random(seed)
        self.free, self.zone_of, self.pool_of, self.apps = {}, {}, {}, []
        for pool in ["small", *rng.sample(["large", "gpu"], rng.randint(0, 2))]:
            for number in range(rng.randint(3, 6) if pool == "small" else rng.randint(1, 4)):
                self._add_node(f"{pool}-{number}", "abc"[number % 3], pool)
        everywhere = {"tolerations": [{"operator": "Exists"}]}
        self.app("agent", list(self.free), 0.25, 0.25, kind="DaemonSet", **everywhere)
        has_priorities = rng.random() < 0.2
        self._priorities = [{}, self.priority_class("high", 100)] if has_priorities else [{}]
        total = sum(each[0] for each in self.free.values())
        fill = rng.uniform(0.75, 0.95) if waiting else rng.uniform(0.15, 0.8)
        for number in range(25):
            if sum(each[0] for each in self.free.values()) > (1 - fill) * total:
                self._add_app(f"app{number}")
        for number in range(rng.randint(1, 3) if waiting else 0):
            self._add_waiting(f"waits{number}")

    def _add_node(self, name, zone, pool):
        cpu, memory, gpu = _POOLS[pool]
        taints = [taint("gpu")] if gpu else []
        self.node(name, zone, cpu, memory, gpu, labels={POOL: pool}, taints=taints)
        self.free[name] = [cpu - 0.25, memory - 0.25, gpu]
        self.zone_of[name], self.pool_of[name] = zone, pool

    def _add_app(self, name):
        rng, rule = self.rng, self.rng.choice(_RULES)
        gpu = rng.choice([0, 0, 1, 2]) * ("gpu" in self.pool_of.values())
        size = rng.choice([0.25, 0.5, 1, 1, 2, 3]), rng.choice([1, 2, 4, 8]), gpu
        if self._jitter:
            size = round(size[0] * (1 - rng.uniform(0, self._jitter)), 3), *size[1:]
        nodes = self._places(size, rng.randint(1, 6), rule)
        if not nodes:
            return
        spec = {"tolerations": [tolerating("gpu")]} if gpu else {}
        spec |= rng.choice(self._priorities) | self._rule(name, rule, size, nodes)
        self.app(name, nodes, *size, **spec)
        self.apps.append(name)

    def _add_waiting(self, name):
        rng = self.rng
        pool = rng.choice(sorted(set(self.pool_of.values())))
        most = max(self.free[node][0] for node in self.free if self.pool_of[node] == pool)
        size = min(most + rng.choice([0.25, 1]), _POOLS[pool][0]), 1, 0
        rule = rng.choice(["none", "none", "zone spread", "host apart"])
        spec = {"nodeSelector": {POOL: pool}, "tolerations": [tolerating("gpu")]}
        self.app(name, [None] * rng.randint(1, 4), *size, **spec | self._rule(name, rule, size, []))

    def _places(self, size, count, rule):
        nodes = []
        for _ in range(count):
            fitting = [
                node
                for node, free in self.free.items()
                if all(have >= want for have, want in zip(free, size, strict=True))
                and (self.pool_of[node] == "gpu") == bool(size[2])
                and not (rule in ("host apart", "host port") and node in nodes)
                and not (
                    rule == "zone apart" and self.zone_of[node] in map(self.zone_of.get, nodes)
                )
                and not (rule == "one zone" and self.zone_of[node] == "c")
            ]
            self.rng.shuffle(fitting)
            zones = [self.zone_of[node] for node in nodes]
            for node in sorted(fitting, key=lambda node: zones.count(self.zone_of[node]))[:1]:
                self.free[node] = [a - b for a, b in zip(self.free[node], size, strict=True)]
                nodes.append(node)
        return nodes

    def _rule(self, name, rule, size, nodes):
        rng = self.rng
        other, key = rng.choice(self.apps or [name]), rng.choice([HOST, ZONE])
        spreads = {
            "zone spread": [spread(name)],
            "host spread": [spread(name, HOST)],
            "both spreads": [spread(name), spread(name, HOST, maxSkew=2)],
            "loose spread": [spread(name, maxSkew=3)],
            "min domains": [spread(name, minDomains=3, maxSkew=2)],
            "honours taints": [spread(name, nodeTaintsPolicy="Honor")],
        }
        if rule in spreads:
            return {"topologySpreadConstraints": spreads[rule]}
        port = {"containerPort": 80, "hostPort": 8000 + len(self.apps) // 3}
        zones = [self.zone_of[node] for node in nodes]
        in_two_zones = {"key": ZONE, "operator": "In", "values": ["a", "b"]}
        terms = {"nodeSelectorTerms": [{"matchExpressions": [in_two_zones]}]}
        return {
            "host apart": {"affinity": avoiding(name)},
            "zone apart": {"affinity": avoiding(name, ZONE)},
            "avoids other": {"affinity": avoiding(other, key)},
            "joins other": {"affinity": joining(other, key)},
            "joins itself": {"affinity": joining(name, key)},
            "host port": {"containers": [container("main", *size, ports=[port])]},
            "one zone": {
                "affinity": {
                    "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}
                }
            },
            "volumes": {"kind": "StatefulSet", "claim_zones": zones},
            "plain set": {"kind": "StatefulSet"},
            "tolerates all": {"tolerations": [{"operator": "Exists"}]},
            "bare": {"kind": None},
        }.get(rule, {})
