from tests.harness.kueue_controller import StandIn, ago, definitions
from tests.harness.kueue_objects import Queued


def test_admit_needs_kueue_and_finds_the_older_version(live, tool):
    assert "Kueue is not installed" in tool("admit").expect(1).stderr

    cluster = Queued("v1beta1", now=ago())
    cluster.gpu_node("a")
    train = cluster.job("train")
    live.load(definitions("v1beta1"))
    live.load(cluster)

    tool("admit", "--execute").expect(0)

    assert StandIn(live).check(train)["state"] == "Ready"
