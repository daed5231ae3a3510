"""Seeded random pods that mix everything the scheduler looks at."""

from tests.harness.objects import GPU, HOST, ZONE

NAMESPACES = {"red": {"team": "x"}, "green": {"team": "x", "env": "prod"}, "blue": {}}
APPS = ("web", "db", "cache", "batch", "edge")
ZONES = ("a", "b", "c")
IMAGES = ("small:1", "large:1", "huge:latest", "registry.example:5000/model:latest")
TAINT_KEYS = ("dedicated", "spot", "draining")
FPGA = "example.com/fpga"
PRIORITIES = {"low": -5, "high": 100}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_TOPOLOGY_KEYS = (HOST, ZONE, "rack")


class RandomPods:
    """`strictness` scales how often a pod has a hard rule; `claims` are names by namespace."""

    def __init__(self, rng, nodes, claims, strictness):
        self._rng, self._nodes, self._claims, self._strictness = rng, nodes, claims, strictness

    def _maybe(self, chance):
        return self._rng.random() < chance

    def _hard(self, chance):
        return self._maybe(chance * self._strictness)

    def _some(self, items, most=2):
        return self._rng.sample(items, self._rng.randint(1, min(most, len(items))))

    def _several(self, make, most=2):
        return [make() for _ in range(self._rng.randint(1, most))]

    def pod(self, name):
        rng = self._rng
        namespace, app = rng.choice(["red", *NAMESPACES]), rng.choice(APPS)
        labels = {"app": app}
        for key, values in (("tier", ["front", "back"]), ("rev", ["1", "2"])):
            if self._maybe(0.6):
                labels[key] = rng.choice(values)
        meta = {"name": name, "namespace": namespace, "labels": labels}
        if self._maybe(0.5):
            kind = rng.choice(["ReplicaSet", "StatefulSet", "ReplicationController", "Job"])
            version = {"Job": "batch/v1", "ReplicationController": "v1"}.get(kind, "apps/v1")
            owner = {"apiVersion": version, "kind": kind, "name": app, "uid": f"{kind}-{app}"}
            meta["ownerReferences"] = [owner | {"controller": True}]
        spec = self._containers() | self._node_rules() | {"volumes": self._volumes(namespace)}
        spec["affinity"] |= self._pod_rules()
        spec["topologySpreadConstraints"] = self._spread(app)
        if self._maybe(0.3):
            spec["priorityClassName"] = rng.choice(list(PRIORITIES))
        return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}

    # Resources and ports

    def _containers(self):
        rng = self._rng
        spec = {"containers": [self._container(f"main-{i}") for i in range(rng.choice([1, 1, 2]))]}
        if self._maybe(0.3):
            spec["initContainers"] = [
                self._container(f"init-{i}") | rng.choice([{}, {"restartPolicy": "Always"}])
                for i in range(rng.randint(1, 3))
            ]
        everyone = spec["containers"] + spec.get("initContainers", [])
        if self._hard(0.2):
            port = {"containerPort": rng.choice([80, 81]), "protocol": rng.choice(["TCP", "UDP"])}
            if self._maybe(0.2):
                spec["hostNetwork"] = True
            else:
                port["hostPort"] = port["containerPort"]
                port["hostIP"] = rng.choice(["", "0.0.0.0", "10.0.0.1", "10.0.0.2"])
            rng.choice(everyone)["ports"] = [port]
        if self._maybe(0.1):
            spec["runtimeClassName"] = "sandbox"
        if self._maybe(0.12):  # at least what the containers can add up to, as validation demands
            amounts = {"cpu": "1", "memory": "2Gi"}
            named = {name: amounts[name] for name in self._some(list(amounts))}
            spec["resources"] = {rng.choice(["requests", "requests", "limits"]): named}
            for each in everyone:
                small = {"cpu": "150m", "memory": "300Mi"}
                each["resources"] = {"requests": {n: small[n] for n in small if self._maybe(0.4)}}
        return spec

    def _container(self, name):
        rng = self._rng
        choices = {
            "cpu": ["0", "50m", "100m", "333m", "0.5", "1", "2"],
            "memory": ["0", "64Mi", "100M", "777Mi", "1Gi", "1.5Gi", "3Gi"],
        }
        amounts = {n: rng.choice(values) for n, values in choices.items() if self._maybe(0.75)}
        if self._maybe(0.1):
            amounts["ephemeral-storage"] = rng.choice(["1Gi", "15Gi"])
        resources = {"limits": {}, "requests": {}}
        resources["limits" if self._maybe(0.2) else "requests"] = amounts
        for device, chance in ((GPU, 0.1), (FPGA, 0.04)):
            if self._hard(chance):
                resources["limits"][device] = rng.choice(["1", "1", "2"])
        if amounts.keys() & choices.keys() and self._hard(0.03):
            resources["limits"]["hugepages-2Mi"] = "256Mi"
        image = rng.choice([*IMAGES, "huge", "registry.example:5000/model", "absent:1"])
        return {"name": name, "image": image, "resources": resources}

    def _volumes(self, namespace):
        rng, sources = self._rng, []
        if self._hard(0.25):
            names = self._some(self._claims[namespace])
            sources += [{"persistentVolumeClaim": {"claimName": name}} for name in names]
        if self._hard(0.08):
            target = {"targetPortal": "10.0.0.9:3260", "lun": 0, "readOnly": self._maybe(0.5)}
            disks = [
                {"iscsi": target | {"iqn": f"iqn.2001-04.com.example:disk{rng.randrange(2)}"}},
                {"gcePersistentDisk": {"pdName": "shared", "readOnly": self._maybe(0.5)}},
                {"awsElasticBlockStore": {"volumeID": "vol-1", "readOnly": self._maybe(0.5)}},
            ]
            sources.append(rng.choice(disks))
        return [{"name": f"volume-{i}", **source} for i, source in enumerate(sources)]

    # Rules about nodes

    def _node_rules(self):
        spec, affinity = {}, {}
        if self._hard(0.12):
            spec["nodeSelector"] = self._rng.choice([{"disk": "ssd"}, {ZONE: "a"}])
        if self._hard(0.25):
            affinity[REQUIRED] = {"nodeSelectorTerms": self._several(self.node_term)}
        if self._maybe(0.3):
            affinity[PREFERRED] = self._several(self.node_preference, 3)
        if self._maybe(0.5):
            spec["tolerations"] = self._several(self._toleration, 3)
        return spec | {"affinity": {"nodeAffinity": affinity}}

    def node_preference(self):
        return {"weight": self._rng.randint(1, 100), "preference": self.node_term()}

    def node_term(self):
        rng, term = self._rng, {}
        if self._maybe(0.85):
            term["matchExpressions"] = self._several(self._node_expression)
        if self._maybe(0.15):
            named = {"key": "metadata.name", "operator": rng.choice(["In", "NotIn"])}
            term["matchFields"] = self._several(
                lambda: named | {"values": [rng.choice(self._nodes)]}
            )
        return term

    def _node_expression(self):
        rng = self._rng
        key, operator, values = rng.choice([
            (ZONE, rng.choice(["In", "NotIn"]), self._some(ZONES)),
            ("disk", rng.choice(["In", "NotIn"]), ["ssd"]),
            (rng.choice(["disk", "rack"]), rng.choice(["Exists", "Exists", "DoesNotExist"]), []),
            ("generation", rng.choice(["Gt", "Lt"]), [str(rng.randint(2, 9))]),
        ])  # fmt: skip
        return {"key": key, "operator": operator, "values": values}

    def _toleration(self):
        rng = self._rng
        effect = {"effect": rng.choice(["", "", "NoSchedule", "PreferNoSchedule", "NoExecute"])}
        if self._maybe(0.1):
            return effect | {"operator": "Exists"}
        key = rng.choice([*TAINT_KEYS, "node.kubernetes.io/unschedulable", "rebalance/fence"])
        how = rng.choice([{"operator": "Exists"}, {"operator": "Equal", "value": "yes"}, {}])
        return effect | {"key": key} | how

    # Rules about pods

    def _pod_rules(self):
        rules = {}
        for kind, chance in (("podAffinity", 0.12), ("podAntiAffinity", 0.1)):
            rules[kind] = {}
            if self._hard(chance):
                rules[kind][REQUIRED] = self._several(self._pod_term)
            if self._maybe(0.15 * max(self._strictness, 0.3)):
                rules[kind][PREFERRED] = self._several(
                    lambda: {
                        "weight": self._rng.randint(1, 100),
                        "podAffinityTerm": self._pod_term(),
                    }
                )
        return rules

    def _pod_term(self):
        rng = self._rng
        term = {"topologyKey": rng.choice([HOST, *_TOPOLOGY_KEYS])}
        term |= self._selection(rng.choice(APPS), ["matchLabelKeys", "mismatchLabelKeys"])
        if self._maybe(0.2):
            term["namespaces"] = self._some(list(NAMESPACES))
        if self._maybe(0.3):
            expression = rng.choice([
                {"key": "env", "operator": "DoesNotExist"},
                {"key": "team", "operator": "NotIn", "values": ["x"]},
                {"key": "team", "operator": "In", "values": ["x"]},
                {"key": "env", "operator": "Exists"},
            ])  # fmt: skip
            term["namespaceSelector"] = {"matchExpressions": [expression] * self._maybe(0.8)}
        return term

    def _selection(self, app, key_lists):
        rng = self._rng
        if self._maybe(0.04):
            return {}
        expression = rng.choice([
            {"key": "app", "operator": "In", "values": self._some(APPS, 3)},
            {"key": "tier", "operator": "NotIn", "values": ["front"]},
            {"key": "tier", "operator": rng.choice(["Exists", "DoesNotExist"])},
        ])  # fmt: skip
        selector = {
            "matchLabels": {"app": app} if self._maybe(0.7) else {},
            "matchExpressions": [expression] * self._maybe(0.35),
        }
        keys = {rng.choice(key_lists): ["rev"]} if self._maybe(0.25) else {}
        return {"labelSelector": selector, **keys}

    def _spread(self, app):
        rng, constraints = self._rng, []
        for action, wanted in (
            ("DoNotSchedule", self._hard(0.3)),
            ("ScheduleAnyway", self._maybe(0.35)),
        ):
            for key in self._some(_TOPOLOGY_KEYS) if wanted else ():
                constraint = self.constraint(key, action)
                selected = app if self._maybe(0.8) else rng.choice(APPS)
                constraints.append(constraint | self._selection(selected, ["matchLabelKeys"]))
        return constraints

    def constraint(self, key, action):
        rng = self._rng
        made = {
            "topologyKey": key,
            "whenUnsatisfiable": action,
            "maxSkew": rng.choice([1, 1, 2, 4]),
        }
        for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
            if self._maybe(0.4):
                made[policy] = rng.choice(["Honor", "Ignore"])
        if action == "DoNotSchedule" and self._maybe(0.25):
            made["minDomains"] = rng.choice([2, 3, 4, 30])
        return made
