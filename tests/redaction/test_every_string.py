"""A marker in every string that a user can choose: no output has it, and the plan is the same."""

import ast
import json
import re
from pathlib import Path

import pytest

import rebalance as product
from rebalance.goals.registry import settings_types
from rebalance.redaction import public
from tests.cli.invoking import rebalance
from tests.goals.judging import in_state
from tests.harness.objects import Cluster, avoiding, on_nodes, spread, taint, tolerating
from tests.harness.submitted import pods, replicated_job, runtime

MARKER = "acme"
KEYS = (
    "acme.com.node-restriction.kubernetes.io/pci",
    "acme-payments.tree.hnc.x-k8s.io/depth",
    "feature.node.kubernetes.io/acme-x",
    "karpenter.sh/acme",
    "nvidia.com/acme",
    "kueue.x-k8s.io/acme",
    "startup-taint.cluster-autoscaler.kubernetes.io/acme",
)
LABELS = dict.fromkeys(KEYS, "acme-value")
RESOURCES = ("intel.com/acme_sriov", "acme/fpga", "nvidia.com/mig-acme", "kubernetes.io/acme")
GATE = "acme.example/acme-ready"
GOALS = {
    "pending": {"select": {"labels": f"{KEYS[0]}=acme-value"}},
    "antiAffinity": {},
    "taints": {"included": [f"{KEYS[1]}=acme-old"]},
    "spread": {"select": {"namespaces": ["acme-ns"]}},
    "nodeAffinity": {"preferred": True},
    "duplicates": {"excludeOwnerKinds": ["AcmeSet"]},
    "gpuFragmentation": {
        "shapes": [{"requests": {RESOURCES[2]: 4}, "nodeSelector": {KEYS[2]: "acme-value"}}]
    },
    "load": {"low": {RESOURCES[0]: 10}, "high": {RESOURCES[0]: 40}},
    "packing": {"low": {RESOURCES[1]: 30}, "nodeLabels": f"{KEYS[0]} in (acme-value)"},
    "restarts": {"states": ["AcmeBackOff"]},
    "lifetime": {
        "maxAge": "1h",
        "conditions": [{"type": GATE, "reason": "AcmeDown", "status": "False"}],
        "ownerKinds": ["AcmeSet"],
    },
    "failed": {"reasons": ["AcmeLost"]},
}
POLICY = {
    "owners": ["AcmeSet.acme.kubernetes.io"],
    "protect": {"onlyReplica": False, "localStorage": False, "persistentVolumeClaims": False},
    "select": {"excludeNamespaces": ["acme-other"], "priorityBelow": "acme-high"},
    "gpus": {
        "resources": [RESOURCES[1]],
        "modelLabels": [KEYS[4]],
        "hourlyPrices": {"acme-value": 1, RESOURCES[1]: 2},
    },
    "guards": {
        "namespace": "acme-ns",
        "name": "acme",
        "health": [{"name": "acme", "query": "acme_errors", "max": 1}],
    },
    "prometheus": {"url": "http://acme.invalid", "tokenFile": "/acme", "caFile": "/acme"},
    "scheduler": {
        "clientConnection": {"kubeconfig": "/acme"},
        "extenders": [{"managedResources": [{"name": "acme/unused"}]}],
        "profiles": [
            {"schedulerName": "acme-other", "plugins": {"score": {"enabled": [{"name": "Acme"}]}}},
            {
                "schedulerName": "acme-scheduler",
                "pluginConfig": [
                    {"name": "AcmePlugin", "args": {"acme": "acme"}},
                    {
                        "name": "NodeResourcesFit",
                        "args": {
                            "ignoredResourceGroups": ["acme.example"],
                            "scoringStrategy": {"resources": [{"name": RESOURCES[0]}]},
                        },
                    },
                    {
                        "name": "NodeAffinity",
                        "args": {"addedAffinity": on_nodes(KEYS[2], "acme-value")["nodeAffinity"]},
                    },
                ],
            },
        ],
    },
}


def marked_cluster():
    cluster = Cluster()
    a, b, c = (
        cluster.node(f"acme-{name}", f"acme-zone-{name}", labels=LABELS, annotations=LABELS)
        for name in "abc"
    )
    for name in (a, b, c):
        status = cluster.find("Node", name)["status"]
        status["allocatable"] |= dict.fromkeys(RESOURCES, "4")
        status["nodeInfo"] = {"kubeletVersion": "v1.34.3-acme", "containerRuntimeVersion": "acme"}
        status["images"] = [{"names": ["acme.example/acme:acme"], "sizeBytes": 1}]
    cluster.find("Node", a)["spec"]["taints"] = [taint(KEYS[1], value="acme-old")]
    cluster.priority_class("acme-high", 10)

    def app(name, nodes, count=0, **keys):
        asked = dict.fromkeys(RESOURCES, count) if count else {}
        main = {"name": "acme", "image": "acme.example/acme:acme", "resources": {"limits": asked}}
        keys = {"labels": LABELS, "annotations": LABELS, "containers": [main], **keys}
        keys |= {"namespace": "acme-ns", "schedulerName": "acme-scheduler"}
        return cluster.app(f"acme-{name}", nodes, **keys)

    stays = {"tolerations": [tolerating(KEYS[1])]}
    volumes = [{"name": "acme-tmp", "emptyDir": {}}]
    app("web", [b] * 3, volumes=volumes, topologySpreadConstraints=[spread("acme-web")], **stays)
    app("tainted", [a], 1)
    app("apart", [b, b], 1, affinity=avoiding("acme-apart"))
    app("picky", [c], 1, affinity=on_nodes("kubernetes.io/hostname", b, weight=5))
    app("db", [c], volumes=[cluster.zonal_claim("acme-data", "acme-zone-c", "acme-ns")])
    app("job", [None], 4, **stays)
    in_state(app("crash", [c])[0], {"waiting": {"reason": "AcmeBackOff"}}, restarts=500)
    app("lost", [c], kind=None)[0]["status"] = {"phase": "Failed", "reason": "AcmeLost"}
    (custom,) = app("custom", [c], kind=None)
    owner = {"apiVersion": "acme.kubernetes.io/v1acme", "kind": "AcmeSet", "name": "acme"}
    custom["metadata"]["ownerReferences"] = [owner | {"controller": True, "uid": "acme"}]
    custom["status"]["conditions"].append({"type": GATE, "status": "False", "reason": "AcmeDown"})
    hard = {f"requests.{RESOURCES[0]}": "99", "count/acmes.acme.example": "1"}
    hard["acme.storageclass.storage.k8s.io/requests.storage"] = "1Ti"
    cluster.add("v1", "ResourceQuota", "acme", "acme-ns", spec={"hard": hard})
    cluster.add("v1", "Service", "acme", "default")
    cluster.storage_class("acme-class", "acme-zone-a", default=True, provisioner="acme.example")
    cluster.volume("acme-spare", "acme-class")
    late = {"storageClassName": "acme-class", "selector": {"matchLabels": LABELS}}
    volumes = [
        cluster.unbound_claim("acme-late", "acme-ns", **late),
        {"name": "acme", "ephemeral": {"volumeClaimTemplate": {"spec": late}}},
    ]
    named = [{"name": "acme", "resourceClaimName": "acme"}]
    template = pods(name="acme", volumes=volumes, resourceClaims=named, nodeSelector=LABELS)
    job = replicated_job("acme", template, step="acme")
    job["template"]["metadata"]["annotations"] = {
        "alpha.jobset.sigs.k8s.io/exclusive-topology": "acme"
    }
    cluster.objects.append(runtime(job, name="acme", namespace="acme-ns"))
    return cluster


def shape_of(plan):
    """A plan without its names: pseudonyms sort as the names did."""
    names = sorted({each for m in plan["moves"] for each in (m["source"], *m["landingSet"])})
    pods = sorted(move["pod"] for move in plan["moves"])
    moves = [
        (pods.index(m["pod"]), names.index(m["source"]), [*map(names.index, m["landingSet"])])
        for m in plan["moves"]
    ]
    return moves, [each["code"] for each in plan["blockers"]], [f["gain"] for f in plan["fixes"]]


@pytest.mark.parametrize("goal", settings_types())
def test_no_output_has_the_marker_and_the_plan_is_the_same(tmp_path, goal):
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps(POLICY | {"goals": {goal: GOALS[goal]}}))
    source = ("--snapshot", marked_cluster().write(tmp_path / "dump.json"))
    planning = ("plan", *source, "--policy", policy)
    plain = rebalance(*planning, "-o", "json").expect(0).json()
    redacted = rebalance(*planning, "-o", "json", "--redact").expect(0)
    assert plain["moves"] or plain["blockers"]
    assert shape_of(redacted.json()) == shape_of(plain)
    outputs = [
        redacted,
        rebalance(*planning, "--redact", "--all").expect(0),
        rebalance("status", *source, "--policy", policy, "--redact", "-o", "json").expect(0),
        rebalance("snapshot", *source, "--redact", "--out", tmp_path / "saved.json").expect(0),
    ]
    text = "".join(each.stdout for each in outputs) + (tmp_path / "saved.json").read_text()
    assert re.findall(f".{{0,40}}{MARKER}.{{0,40}}", text, re.IGNORECASE) == []


def test_every_key_that_a_rule_reads_is_kept():
    """Or a redacted snapshot would lose a protection, and give another plan."""
    layers = ("model", "snapshot", "scheduler", "demand", "protection", "goals", "checker")
    texts = {
        node.value
        for layer in layers
        for path in (Path(product.__file__).parent / layer).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }
    keys = {text for text in texts if re.fullmatch(r"[a-z0-9-]+(\.[a-z0-9-]+)+/[\w.-]+", text)}
    assert len(keys) > 50
    assert keys - public.KEYS - public.NAMES == set()
