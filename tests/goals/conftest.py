from functools import partial

import pytest

from tests.goals.judging import executed, planned


@pytest.fixture(params=["planned", pytest.param("executed", marks=pytest.mark.live)])
def rebalance(request):
    """`rebalance(cluster, goals, **policy)`: a test runs once on the plan and once live."""
    if request.param == "planned":
        return planned
    live, tool = request.getfixturevalue("live"), request.getfixturevalue("tool")
    tool.env["KUBECONFIG"] = str(live.kubeconfig)
    return partial(executed, live, tool)
