"""Installing and removing the chart."""

from tests.deploy import chart
from tests.e2e.cluster import OURS, SECONDS, THEIRS
from tests.e2e.scenes import SURGING, assert_surge_undone, await_newcomer, only_replica_in_the_way
from tests.e2e.traffic import FAILED, Traffic

_PASSING = {"events", "events.events.k8s.io", "componentstatuses"}  # Events expire by themselves


def objects_named_like_ours(installation):
    """Every object, of any kind, whose name or namespace has the product's name in it."""
    kinds = installation.command("kubectl", "api-resources", "--verbs=list", "--output=name")
    columns = "--output=custom-columns=K:kind,NS:metadata.namespace,N:metadata.name"
    listed = ",".join(sorted(set(kinds.split()) - _PASSING))
    lines = installation.command("kubectl", "get", listed, "--all-namespaces", columns).splitlines()
    return {" ".join(line.split()) for line in lines if "rebalance" in line}


def test_uninstalling_in_mid_run_leaves_nothing_behind(cluster, installation):
    victim = only_replica_in_the_way(cluster)
    traffic, before = Traffic(cluster, "model"), objects_named_like_ours(installation)
    installation.install(*SURGING)
    installation.start()
    await_newcomer(cluster)
    made = objects_named_like_ours(installation) - before
    assert {"ConfigMap kube-system rebalance", f"Namespace <none> {OURS}"} <= made

    installation.uninstall()
    assert_surge_undone(cluster, victim)
    assert objects_named_like_ours(installation) - before == set()
    assert traffic.answers()[FAILED] == 0


def test_a_rendered_chart_runs_in_a_namespace_that_exists_and_leaves_it_as_it_was(
    cluster, installation, tmp_path
):
    path, manifest = f"/api/v1/namespaces/{THEIRS}", tmp_path / "rendered.yaml"
    cluster.make_namespace(THEIRS)
    before = cluster.call("GET", path)
    settings = installation.image, f"--set=namespace={THEIRS}", "--no-hooks"
    manifest.write_text(installation.command("helm", "template", "ours", chart.CHART, *settings))
    try:
        installation.command("kubectl", "apply", "--filename", manifest)
        assert cluster.call("GET", path) == before
        inside = "--namespace", THEIRS
        installation.command("kubectl", *inside, "create", "job", "first", "--from=cronjob/ours")
        done = "--for=condition=Complete", f"--timeout={SECONDS}s"
        installation.command("kubectl", *inside, "wait", "job/first", *done)
    finally:
        installation.command("kubectl", "delete", "--filename", manifest)
        after = cluster.admin.call_if_present("GET", path)
        cluster.delete_namespace(THEIRS)
    assert after == before
