"""The end-to-end suite's fixtures. docs/testing.md says how to run it."""

import contextlib

import pytest

from tests.e2e.cluster import RealCluster
from tests.e2e.installation import Installation
from tests.e2e.target import Unsuitable, target
from tests.execution.running import LEASE, MEMORY


@pytest.fixture(scope="session")
def real_cluster(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        try:
            found = stack.enter_context(target(tmp_path_factory.mktemp("e2e")))
            cluster = stack.enter_context(RealCluster(found))
        except Unsuitable as refusal:
            pytest.exit(str(refusal), pytest.ExitCode.USAGE_ERROR)
        cluster.reset()
        yield cluster


@pytest.fixture
def cluster(real_cluster):
    yield real_cluster
    real_cluster.reset()


@pytest.fixture
def installation(cluster):
    made = Installation(cluster)
    yield made
    made.uninstall()
    for path in (LEASE, MEMORY):  # after a halt for harm, the ConfigMap outlasts the chart
        cluster.admin.call_if_present("DELETE", path)
