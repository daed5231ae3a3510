"""The fixtures that every test may use. docs/testing.md describes them."""

import os
import signal

import pytest

from tests.harness.controlplane import ControlPlane
from tests.harness.live import NeedsOwnControlPlane, NotThrowaway, live_cluster
from tests.harness.tool import Tool
from tests.solver.modes import MODES, solving

collect_ignore = ["e2e"]  # it needs real kubelets: make e2e


def pytest_addoption(parser):
    parser.addoption(
        "--throwaway-kubeconfig",
        metavar="FILE",
        help="run the live tests on this empty cluster, and start no control plane",
    )


def pytest_configure():
    # No test may find the developer's own cluster.
    for name in [
        name for name in os.environ if name.startswith(("KUBERNETES_", "REBALANCE_POLICY"))
    ]:
        del os.environ[name]
    os.environ["KUBECONFIG"] = os.devnull
    ControlPlane.environment |= {"GOGC": "300"}  # the suite is short of CPU, and not of memory
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so the control plane is stopped
    # A background job ignores Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_generate_tests(metafunc):
    """Each offline test of a module that plans runs in both of the solver's modes."""
    plans = {"plan_of", "make_plan"} & vars(metafunc.module).keys()
    chooses = {"session_cluster", "rebalance", "planned", "tool"} & set(metafunc.fixturenames)
    if plans and not (chooses or metafunc.definition.get_closest_marker("one_mode")):
        metafunc.fixturenames.append("solver_mode")
        metafunc.parametrize("solver_mode", MODES, indirect=True)


@pytest.fixture
def solver_mode(request):
    with solving(request.param):
        yield


def pytest_runtest_setup(item):
    ControlPlane.is_allowed = bool(item.get_closest_marker("live"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"session_cluster", "live"} & set(item.fixturenames):
            item.add_marker(pytest.mark.live)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.excinfo and call.excinfo.errisinstance(NeedsOwnControlPlane):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, str(call.excinfo.value))
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"no test may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def session_cluster(pytestconfig):
    """The one control plane, not reset. For fixtures of a wider scope than a test."""
    try:
        with live_cluster(throwaway_kubeconfig=pytestconfig.option.throwaway_kubeconfig) as live:
            yield live
    except NotThrowaway as refusal:
        pytest.exit(str(refusal), pytest.ExitCode.USAGE_ERROR)


@pytest.fixture
def live(session_cluster):
    """An empty cluster with a real control plane."""
    session_cluster.reset()
    yield session_cluster
    if errors := session_cluster.proxy.errors:
        raise errors[0]


@pytest.fixture
def tool(request, tmp_path):
    """The `rebalance` command. In a test that also uses `live`, it finds that cluster."""
    is_live = "live" in request.fixturenames
    command = Tool(tmp_path, request.getfixturevalue("live").kubeconfig if is_live else None)
    yield command
    command.stop()
