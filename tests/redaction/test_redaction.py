"""A redacted snapshot has no original name, and gives the same plan under the new ones."""

import dataclasses
import random

import pytest

from rebalance.explanation.plans import make_plan
from rebalance.model.errors import InputError
from rebalance.placement.placement import Placement
from rebalance.policy.decoding import decode_section
from rebalance.policy.schema import Policy
from rebalance.redaction.policy import rename_policy
from rebalance.redaction.pseudonyms import Renaming
from rebalance.redaction.snapshot import redact
from rebalance.scheduler.node_rules import NodeRules
from rebalance.snapshot.reading import capture_files
from rebalance.snapshot.saving import save
from tests.harness.objects import Cluster, container, taint
from tests.snapshot.clusters import PRIVATE_WORDS, objects_of, varied, write_list

DEFAULTED = "LimitRanger plugin set: cpu request for container"


def captured(tmp_path, cluster):
    return capture_files([write_list(tmp_path / "dump.json", objects_of(cluster))], keep=True)


def with_odd_corners():
    cluster = varied()
    device = {"requests": {"initech.com/zircon": 1}, "limits": {"initech.com/zircon": 1}}
    larger = {"key": "initech.com/size", "operator": "Gt", "values": ["10500"]}
    terms = {"nodeSelectorTerms": [{"matchExpressions": [larger]}]}
    [pod] = cluster.app(
        "mango",
        ["osprey-10"],
        namespace="walrus",
        labels={"node-role.kubernetes.io/ledger": "", "account": "123456789012"},
        annotations={
            "karpenter.sh/do-not-disrupt": "30m",
            "controller.kubernetes.io/pod-deletion-cost": "-2147483647",
            "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "quince, ledger",
            "kubernetes.io/limit-ranger": f"{DEFAULTED} zircon",
            "rebalance/note": "ask walrus first",
        },
        containers=[container("zircon", resources=device)],
        volumes=[{"name": "quince", "emptyDir": {}}],
        affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}},
    )
    pod["status"]["conditions"].append({"type": "elb.k8s.aws/walrus-quince", "status": "False"})
    failure = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota: mango"}
    cluster.find("ReplicaSet", "mango")["status"]["conditions"] = [failure]
    return cluster


def test_no_original_name_survives(tmp_path):
    original = captured(tmp_path, with_odd_corners())
    [redacted], _ = redact([original])
    save(redacted, tmp_path / "redacted.json")
    before, after = (tmp_path / "dump.json").read_text(), (tmp_path / "redacted.json").read_text()
    assert [word for word in PRIVATE_WORDS if word not in before] == []
    assert [word for word in PRIVATE_WORDS if word in after] == []
    assert [pod.uid for pod in original.snapshot().pods if pod.uid in after] == []


def test_markers_comparisons_and_ordinals_keep_their_meaning(tmp_path):
    [redacted], renaming = redact([captured(tmp_path, with_odd_corners())])
    snapshot, name = redacted.snapshot(), renaming.name
    [pod] = [each for each in snapshot.pods if each.name == name("mango-0")]
    [term] = pod.spec.required_nodes
    passing = NodeRules(Placement(snapshot)).any_term((term,))
    matching = [node.name for node, passes in zip(snapshot.nodes, passing, strict=True) if passes]
    assert matching == [name("osprey-10"), name("osprey-11")]
    values = {*pod.annotations.values()}
    assert {"30m", "-2147483647", f"{pod.spec.local_volumes[0].name}, {name('ledger')}"} <= values
    assert f"{DEFAULTED} {name('zircon')}" in values
    assert name("ledger-1").startswith(name("ledger"))
    assert name("ledger-1").endswith("-1")


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"select": {"excludeNamespaces": ["walrus-b"], "priorityBelow": "vip"}},
        {"select": {"labels": "app in (quince, yonder-2)", "nodeLabels": "initech.com/tier!=x"}},
        {"goals": {"spread": {"select": {"nodeLabels": "kubernetes.io/hostname=osprey-9"}}}},
    ],
)
def test_the_plan_is_the_same_under_the_new_names(tmp_path, keys):
    original, policy = captured(tmp_path, varied()), decode_section(keys, Policy)
    [redacted], renaming = redact([original])
    plan = make_plan(original.snapshot(), policy)
    again = make_plan(redacted.snapshot(), rename_policy(policy, renaming))
    assert plan.moves
    assert [(each.pod, each.source, each.target, each.goal) for each in again.moves] == [
        (*map(renaming.subject, (each.pod, each.source, each.target)), each.goal)
        for each in plan.moves
    ]
    assert [each.code for each in again.blockers] == [each.code for each in plan.blockers]


def test_a_stateful_sets_pods_keep_their_order_under_the_new_names(tmp_path):
    cluster = Cluster()
    old, new = cluster.node("old", taints=[taint("retired")]), cluster.node("new")
    homes = [cluster.node("first", cpu=1), old, cluster.node("last", cpu=1)]
    cluster.app("ledger", homes, kind="StatefulSet")
    cluster.pdb("ledger", 3, 1)
    [redacted], renaming = redact([captured(tmp_path, cluster)])
    snapshot = dataclasses.replace(redacted.snapshot(), partial="")
    (move,) = make_plan(snapshot, Policy(goals={"taints": {}})).moves
    assert (move.pod, move.target) == (renaming.subject("shop/ledger-1"), renaming.name(new))


def test_the_key_decides_the_pseudonyms(tmp_path):
    capture = captured(tmp_path, varied())
    keys = (b"one", b"one", b"two", None, None)
    first, same, *others = (redact([capture], key)[1].name("walrus") for key in keys)
    assert first == same
    assert len({first, *others}) == 4


def test_names_and_keys_keep_their_order():
    rng = random.Random(3)
    words = ["a", "ab", "b", "z", "kube-system", "kube-public", "5d8f", "x1", "x10", "x2"]
    names = {rng.choice("-.").join(rng.choices(words, k=rng.randint(1, 3))) for _ in range(400)}
    names.add("kube-system")
    renaming = Renaming(b"key", names)
    keys = {f"{rng.choice(sorted(names))}/{name}" for name in sorted(names)}
    for texts in (names, keys):
        renamed = [renaming.subject(each) for each in sorted(texts)]
        assert renamed == sorted({*renamed})
    assert renaming.name("kube-system") == "kube-system"


def test_a_policy_that_compares_hidden_numbers_is_refused(tmp_path):
    _, renaming = redact([captured(tmp_path, varied())])
    policy = decode_section({"select": {"nodeLabels": "initech.com/size>9500"}}, Policy)
    with pytest.raises(InputError, match=r"compares the label initech\.com/size"):
        rename_policy(policy, renaming)
