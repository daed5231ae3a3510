"""Installs the chart with `rbac.suspend`, for tests that act as one of its accounts."""

import yaml

from rebalance.cluster.client.connection import connect
from tests.deploy import chart
from tests.harness.admin import path_of
from tests.harness.waiting import wait_until

# The policies come last, so the roles are in force once a policy is.
_INSTALLED = (
    "Namespace", "ServiceAccount", "Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding",
    "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
)  # fmt: skip


def rights(*settings):
    """The chart's accounts, roles and admission policies, and none of its workloads."""
    found = list(filter(None, yaml.safe_load_all(chart.render("rbac.suspend=true", *settings))))
    return [each for kind in _INSTALLED for each in found if each["kind"] == kind]


def confined(live, job, account="rebalance"):
    """The kubeconfig of an account of the loaded `rights`, once the policy guards `job`."""
    kubeconfig = live.kubeconfig_with({"token": live.token_of("rebalance", account)})
    api, patch = connect(kubeconfig), {"metadata": {"labels": {"probe": ""}}}
    wait_until(lambda: "nothing on a job but" in refusal(api, job, patch), what="the policy")
    return kubeconfig


def refusal(api, job, patch):
    """Why a dry run of the patch is forbidden. It is empty if the patch would be accepted."""
    reply = api.request("PATCH", path_of(job), patch, query={"dryRun": "All"}, allow=(403,))
    return "" if reply.ok else reply.message


def denials(live):
    return [(r.verb, r.path) for r in live.proxy.writes() if r.status == 403]
