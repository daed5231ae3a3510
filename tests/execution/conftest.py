import pytest

from tests.execution.running import Runner


@pytest.fixture
def runner(live, tmp_path):
    live.kubelet.start_seconds, live.kubelet.stop_seconds = 0.05, 0.15
    return Runner(live, tmp_path)
