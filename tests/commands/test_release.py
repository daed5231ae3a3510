"""`release` goes through all of its steps, whatever becomes of one."""

import pytest

from rebalance.commands.places import PolicySource, Source
from rebalance.commands.release import release
from rebalance.model.errors import RebalanceError
from rebalance.model.nodes import FENCE_KEY
from tests.harness.objects import Cluster, taint


def test_fences_are_lifted_although_an_earlier_line_could_not_be_printed(live):
    cluster = Cluster()
    cluster.node("a", taints=[taint(FENCE_KEY, "PreferNoSchedule", "1")])
    live.load(cluster)
    assert FENCE_KEY in str(live.taints())

    def say(_):
        raise RebalanceError("cannot write to stdout")

    flags = {"close_checks": False, "uninstall": False}
    with pytest.raises(RebalanceError, match="cannot write"):
        release(Source(live.kubeconfig), PolicySource(), None, "ops/none", say, **flags)
    assert FENCE_KEY not in str(live.taints())
