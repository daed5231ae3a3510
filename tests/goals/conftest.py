from functools import partial

import pytest

from tests.goals.judging import executed, planned
from tests.solver.modes import MODES, solving


@pytest.fixture(params=[*MODES, pytest.param("executed", marks=pytest.mark.live)])
def rebalance(request):
    """`rebalance(cluster, goals, **policy)`: a test runs on the plan of each mode, and live."""
    if request.param in MODES:
        with solving(request.param):
            yield planned
        return
    live, tool = request.getfixturevalue("live"), request.getfixturevalue("tool")
    tool.env["KUBECONFIG"] = str(live.kubeconfig)
    yield partial(executed, live, tool)
