import pytest
from msgspec.structs import replace

from rebalance.execution.tracking.pod_faults import replacement_fault
from tests.execution.clusters import two_ways
from tests.execution.offline import code_of
from tests.inputs import from_objects


def pod_of(kind):
    return next(p for p in from_objects(two_ways("web", kind=kind).objects).pods if p.owner)


@pytest.mark.parametrize(
    ("kind", "was_ready", "change", "code"),
    [
        ("ReplicaSet", True, {}, None),
        ("ReplicaSet", False, {"ready": False}, None),
        ("ReplicaSet", True, {"ready": False}, "turned_unready"),
        ("ReplicaSet", False, {"ready": False, "restarts": 1}, "restarted"),
        ("ReplicaSet", False, {"ready": False, "restarted_at": 5}, None),  # an init container
        ("ReplicaSet", False, {"restarted_at": 5}, "restarted"),  # a sidecar
        ("ReplicaSet", False, {"ready": False, "phase": "Failed"}, "not_ready"),
        ("ReplicaSet", False, {"phase": "Failed", "rejection": "OutOfcpu"}, "rejected"),
        ("ReplicaSet", True, {"ready": False, "restarts": 1, "terminating": True}, None),
        ("ReplicaSet", True, {"ready": False, "exit_codes": (0,)}, "restarted"),
        ("Job", True, {"ready": False, "exit_codes": (0,)}, None),
        ("Job", True, {"ready": False, "exit_codes": (1,)}, "turned_unready"),
        ("Job", True, {"ready": False, "phase": "Succeeded"}, None),
    ],
)
def test_what_a_replacement_may_and_may_not_do(kind, was_ready, change, code):
    pod = pod_of(kind)
    assert code_of(replacement_fault(pod, replace(pod, **change), was_ready=was_ready)) == code


def test_the_message_names_the_containers_states():
    pod = pod_of("ReplicaSet")
    crashing = replace(pod, name="new", restarts=1, states=("CrashLoopBackOff",))
    assert replacement_fault(pod, crashing, was_ready=True).message == (
        "shop/new, which replaces web-0, has restarted on retired (CrashLoopBackOff)"
    )
