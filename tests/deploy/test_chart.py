"""What the chart renders, with real helm."""

import tomllib
from itertools import product

import pytest
import yaml

from rebalance.cluster.reads.reading import OWN_POD_VARIABLE
from rebalance.model.conventions.job_kinds import JOB_KINDS, KUEUE_WORKLOAD
from rebalance.snapshot.kinds import ALL_KINDS
from tests.deploy import chart


def rendered(*settings):
    objects = filter(None, yaml.safe_load_all(chart.render(*settings)))
    return {(obj["kind"], obj["metadata"]["name"]): obj for obj in objects}


def test_cronjob_yaml_is_the_charts_default_rendering():
    assert chart.MANIFEST.read_text() == chart.default_manifest(), "run `make manifest`"


def test_the_chart_passes_helms_lint_and_has_the_packages_version():
    done = chart.run("helm", "lint", "--strict", chart.CHART, "--set=admit.enabled=true")
    assert done.returncode == 0, done.stdout
    version = tomllib.loads((chart.ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((chart.CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_the_policy_is_v2_unless_the_values_say_v1_or_were_kept_from_before_it():
    def version(*settings):
        text = rendered(*settings)["ConfigMap", "rebalance-policy"]["data"]["policy.yaml"]
        return yaml.safe_load(text)["apiVersion"]

    assert version() == version("policy.budgets.total=5") == "rebalance/v2"
    assert version("policy.apiVersion=rebalance/v1") == "rebalance/v1"
    assert version("policy.apiVersion=null") == "rebalance/v1"


def test_the_dashboard_is_a_configmap_for_grafanas_sidecar_only_on_request():
    key = "ConfigMap", "rebalance-dashboard"
    assert key not in rendered() | rendered("dashboard=null")
    made = rendered("dashboard.enabled=true", "dashboard.namespace=monitoring")[key]
    assert made["metadata"]["namespace"] == "monitoring"
    assert made["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert made["data"] == {"rebalance.json": (chart.CHART / "dashboard.json").read_text()}


def test_runs_never_overlap_are_never_retried_and_end():
    spec = rendered()["CronJob", "rebalance"]["spec"]
    job = spec["jobTemplate"]["spec"]
    assert (spec["concurrencyPolicy"], job["backoffLimit"]) == ("Forbid", 0)
    assert job["activeDeadlineSeconds"] > 0


@pytest.mark.parametrize(
    ("settings", "minutes"),
    [
        ([], 20 + 60 + 10),
        (["policy.guards.readyTimeout=1h30m"], 20 + 90 + 10),
        (["policy.guards.deadline=0.5d", "policy.guards.readyTimeout=120s"], 720 + 2 + 10),
        (["policy.guards=null"], 20 + 60 + 10),
        (["activeDeadlineSeconds=1800000"], 30000),
    ],
)
def test_the_jobs_deadline_follows_from_the_policy_unless_it_is_given(settings, minutes):
    job = rendered(*settings)["CronJob", "rebalance"]["spec"]["jobTemplate"]["spec"]
    assert job["activeDeadlineSeconds"] == 60 * minutes


def test_only_a_pod_that_ends_with_its_command_is_told_its_uid():
    objects = rendered("admit.enabled=true")
    run = objects["CronJob", "rebalance"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    admit = objects["Deployment", "rebalance-admit"]["spec"]["template"]["spec"]
    uid = {"name": OWN_POD_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}
    assert (run["containers"][0]["env"], admit["containers"][0].get("env")) == ([uid], None)


def test_with_no_cluster_to_ask_it_labels_no_namespace_and_takes_over_none():
    def namespaces(*flags):
        found = yaml.safe_load_all(chart.run("helm", "template", chart.CHART, *flags).stdout)
        return [each["metadata"] for each in found if each and each["kind"] == "Namespace"]

    (own,) = namespaces()
    assert (own["name"], own.get("labels")) == ("rebalance", None)
    assert namespaces("--set=namespace=ops") == namespaces("--set=createNamespace=false") == []
    as_argo = namespaces("--set=namespace=ops", "--api-versions=v1/Namespace")
    assert as_argo == [{"name": "ops", "annotations": {"argocd.argoproj.io/hook": "Skip"}}]


def test_without_evicting_and_steering_only_the_read_role_is_left():
    objects = rendered("rbac.evict=false", "policy.steering=none")
    roles = {key: obj for key, obj in objects.items() if key[0].endswith("Role")}
    assert set(roles) == {("ClusterRole", "rebalance-read"), ("Role", "rebalance-read")}
    verbs = {verb for role in roles.values() for rule in role["rules"] for verb in rule["verbs"]}
    assert verbs == {"get", "list", "watch"}


def test_the_read_role_covers_exactly_the_kinds_that_a_snapshot_reads():
    rules = rendered()["ClusterRole", "rebalance-read"]["rules"]
    granted = {pair for rule in rules for pair in product(rule["apiGroups"], rule["resources"])}
    assert granted == {(kind.group, kind.plural) for kind in ALL_KINDS if not kind.namespace}
    role = rendered()["Role", "rebalance-read"]
    assert (role["metadata"]["namespace"], role["rules"][0]["resources"]) == (
        "kube-node-lease",
        ["leases"],
    )


def test_the_suspend_role_and_its_policy_cover_exactly_the_kinds_that_are_suspended():
    objects = rendered("rbac.suspend=true")
    policy = objects["ValidatingAdmissionPolicy", "rebalance-suspend"]["spec"]
    for rules in (
        objects["ClusterRole", "rebalance-suspend"]["rules"],
        policy["matchConstraints"]["resourceRules"],
    ):
        named = {pair for rule in rules for pair in product(rule["apiGroups"], rule["resources"])}
        assert named == {(kind.group, kind.plural) for kind in (*JOB_KINDS, KUEUE_WORKLOAD)}
    assert ("ClusterRole", "rebalance-suspend") not in rendered()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["exectue=true"], "exectue"),
        (["execute=no"], "boolean"),  # any such text would count as true
        (["execute=true", "rbac.evict=false"], "needs rbac.evict"),
    ],
)
def test_wrong_values_are_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        chart.render(*settings)


@pytest.mark.parametrize(
    ("settings", "account"),
    [
        ([], None),
        (["execute=true", "policy.steering=none"], "rebalance"),
        (["execute=true"], "rebalance"),
        (["extraArgs={--execute}"], "rebalance"),
        (["rbac.surge=true", "rbac.fence=false"], "rebalance"),
        (["rbac.suspend=true", "rbac.fence=false"], "rebalance"),
        (["admit.enabled=true", "rbac.fence=false"], "rebalance-admit"),
    ],
)
def test_an_installation_that_can_leave_something_behind_has_the_release_hook(settings, account):
    hook = rendered(*settings).get(("Job", "rebalance-release"))
    assert (hook and hook["spec"]["template"]["spec"]["serviceAccountName"]) == account


def test_the_user_and_group_ids_are_left_to_openshift():
    done = chart.run("helm", "template", chart.CHART, "--api-versions", "security.openshift.io/v1")
    for manifest in (done.stdout, chart.render("fixedUser=false")):
        assert ("runAsNonRoot" in manifest, "65532" in manifest) == (True, False)


def test_values_reused_from_a_release_without_the_key_keep_the_fixed_user():
    assert "65532" in chart.render("fixedUser=null")
