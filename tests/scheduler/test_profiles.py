import msgspec
import pytest

from rebalance.policy.scheduling import SchedulerConfig
from rebalance.scheduler.profiles import profiles_of
from tests.harness.objects import Cluster
from tests.scheduler.scheduling import Model


def configured(plugin, **args):
    return {"pluginConfig": [{"name": plugin, "args": args}]}


def resolved(profile):
    config = msgspec.convert({"profiles": [profile]}, SchedulerConfig)
    return profiles_of(config)["default-scheduler"]


def test_each_pod_follows_the_profile_that_it_names():
    cluster = Cluster()
    cluster.app("db", [cluster.node("busy")], cpu=16, memory=64)
    cluster.node("idle")
    cluster.app("web", [None])
    cluster.app("batch", [None], schedulerName="packer")
    packer = configured("NodeResourcesFit", scoringStrategy={"type": "MostAllocated"})
    model = Model(cluster, {"profiles": [packer | {"schedulerName": "packer"}]})
    assert (model.landing("web-0"), model.landing("batch-0")) == ({"idle"}, {"busy"})
    assert model.blocker("web-0") is model.blocker("batch-0") is None


def test_enabling_a_plugin_without_a_weight_resets_its_weight_to_one():
    plugins = {"multiPoint": {"enabled": [{"name": "TaintToleration"}]}}
    assert resolved({}).weights["TaintToleration"] == 3
    assert resolved({"plugins": plugins}).weights["TaintToleration"] == 1


@pytest.mark.parametrize(
    ("plugins", "cause"),
    [
        ({"permit": {"enabled": [{"name": "Coscheduling"}]}}, "the plugin Coscheduling"),
        ({"preFilter": {"disabled": [{"name": "NodePorts"}]}}, "Filter without its PreFilter"),
        ({"preScore": {"disabled": [{"name": "*"}]}}, "Score without its PreScore"),
        ({"filter": {"disabled": [{"name": "NodeAffinity"}]}}, "PreFilter without its Filter"),
    ],
)
def test_a_profile_that_we_cannot_model_blocks_its_own_pods_only(plugins, cause):
    cluster = Cluster()
    cluster.app("web", [None])
    cluster.app("batch", [None], schedulerName="odd")
    model = Model(cluster, {"profiles": [{}, {"schedulerName": "odd", "plugins": plugins}]})
    assert model.blocker("web-0") is None
    assert cause in model.blocker("batch-0").message


RATIO = "RequestedToCapacityRatio"
FALLING = {"shape": [{"utilization": 50}, {"utilization": 10}]}
BY_RACK = {"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "ScheduleAnyway"}


@pytest.mark.parametrize(
    ("profiles", "cause"),
    [
        ([{}, {"schedulerName": "default-scheduler"}], "default-scheduler more than once"),
        ([{"percentageOfNodesToScore": 101}], "<= 100"),
        ([{"plugins": {"scoring": {}}}], "unknown field `scoring`"),
        ([configured("NodeResourcesFit", strategy={})], "unknown field `strategy`"),
        (
            [configured("NodeResourcesFit", scoringStrategy={"type": "Most"})],
            "scoringStrategy.type",
        ),
        ([configured("NodeResourcesFit", scoringStrategy={"type": RATIO})], "needs requested"),
        (
            [configured("NodeResourcesFit", scoringStrategy={"requestedToCapacityRatio": FALLING})],
            "must rise",
        ),
        ([configured("PodTopologySpread", defaultConstraints=[BY_RACK])], "defaultingType: List"),
    ],
)
def test_a_wrong_configuration_is_refused_with_its_cause(profiles, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        msgspec.convert({"profiles": profiles}, SchedulerConfig)
