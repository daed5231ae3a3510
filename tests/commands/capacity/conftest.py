import pytest

from tests.cli.invoking import rebalance


@pytest.fixture
def ask(tmp_path):
    def ask(cluster, *flags, output="json"):
        ask.dump = cluster.write(tmp_path / "cluster.json")
        done = rebalance("capacity", "--snapshot", ask.dump, *flags, "-o", output).expect(0)
        return done.json() if output == "json" else done.stdout

    return ask
