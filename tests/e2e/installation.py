"""The chart on the cluster, and the Jobs that run the product from its image."""

import json
import secrets
from typing import NamedTuple

from tests.deploy import chart
from tests.e2e.cluster import OURS, SECONDS, name_of, node_of
from tests.harness.admin import path_of
from tests.harness.waiting import wait_until

JOBS = f"/apis/batch/v1/namespaces/{OURS}/jobs"
CRONJOB = f"/apis/batch/v1/namespaces/{OURS}/cronjobs/rebalance"
POLICY = "--policy", "/etc/rebalance/policy.yaml"


class Ended(NamedTuple):
    status: int
    log: str
    node: str

    def expect(self, status):
        assert (self.status, "Traceback" in self.log) == (status, False), self.log
        return self

    def says(self, text):
        return text in " ".join(self.log.split())


class Installation:
    def __init__(self, cluster):
        self._cluster = cluster
        repository, _, tag = cluster.target.image.rpartition(":")
        self.image = f"--set-string=image.repository={repository},image.tag={tag}"

    def command(self, program, *arguments):
        done = chart.run(program, *arguments, kubeconfig=self._cluster.target.kubeconfig)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def install(self, *settings):
        """The policy is the chart's own, except that a new Job need not wait for two minutes."""
        goals = {"pending": {"minWait": "0s"}, "spread": {}, "gpuFragmentation": {}}
        usual = "--set=execute=true,suspend=true", f"--set-json=policy.goals={json.dumps(goals)}"
        flags = *usual, self.image, *(f"--set={each}" for each in settings)
        self.command("helm", "install", "rebalance", chart.CHART, *flags)

    def uninstall(self):
        self.command("helm", "uninstall", "rebalance", "--ignore-not-found", "--wait")

    def execute_in(self, pod, *command, may_fail=False):
        """With `may_fail`, the container may end before the command's status has been read."""
        arguments = "--namespace", OURS, "exec", name_of(pod), "--", *command
        done = chart.run("kubectl", *arguments, kubeconfig=self._cluster.target.kubeconfig)
        assert may_fail or done.returncode == 0, done.stderr
        return done.stdout

    def account_that_may_cordon(self):
        """An operator's account. It has the chart's roles, and no admission policy confines it."""
        call, rbac = self._cluster.call, "/apis/rbac.authorization.k8s.io/v1"
        call(
            "POST", f"/api/v1/namespaces/{OURS}/serviceaccounts", {"metadata": {"name": "operator"}}
        )
        for binding in (
            *self._cluster.items(f"{rbac}/clusterrolebindings"),
            *self._cluster.items(f"{rbac}/rolebindings"),
        ):
            if binding["metadata"].get("labels", {}).get("app.kubernetes.io/name") == "rebalance":
                subject = {"kind": "ServiceAccount", "name": "operator", "namespace": OURS}
                self._cluster.patch(binding, {"subjects": [*binding["subjects"], subject]})
        return {"serviceAccountName": "operator", "serviceAccount": "operator"}

    def start(self, *args, node=None, job=None, container=None, **pod):
        """A Job from the CronJob. Any `args` replace its own, and the rest add to its specs."""
        made = json.loads(
            self.command(
                "kubectl", "--namespace", OURS, "create", "job", f"run-{secrets.token_hex(3)}",
                "--from=cronjob/rebalance", "--dry-run=client", "--output=json",
            )
        )  # fmt: skip
        made["spec"] |= job or {}
        spec = made["spec"]["template"]["spec"]
        spec |= pod | ({"nodeSelector": {"kubernetes.io/hostname": node}} if node else {})
        spec["containers"][0] |= ({"args": args} if args else {}) | (container or {})
        return Run(self._cluster, name_of(self._cluster.call("POST", JOBS, made)))

    def scheduled(self):
        """The first Job that the schedule starts. No other follows."""
        job, *_ = wait_until(lambda: self._cluster.items(JOBS), SECONDS)
        self._cluster.call("PATCH", CRONJOB, {"spec": {"suspend": True}})
        return Run(self._cluster, name_of(job))

    def status(self):
        return json.loads(self.start("status", *POLICY, "-q", "-o", "json").wait().expect(0).log)


class Run:
    def __init__(self, cluster, name):
        self._cluster, self.job = cluster, f"{JOBS}/{name}"
        self._pods = f"/api/v1/namespaces/{OURS}/pods?labelSelector=job-name%3D{name}"

    def pod_in(self, *phases):
        def found():
            return [p for p in self._cluster.items(self._pods) if p["status"]["phase"] in phases]

        return wait_until(found, SECONDS)[0]

    def wait(self):
        pod = self.pod_in("Succeeded", "Failed")
        ended = pod["status"]["containerStatuses"][0]["state"]["terminated"]
        print(log := self._cluster.log(pod))
        return Ended(ended["exitCode"], log, node_of(pod))

    def delete_pod(self):
        self._cluster.call("DELETE", path_of(self.pod_in("Running")))

    def wait_until_gone(self):
        wait_until(lambda: not self._cluster.items(self._pods), SECONDS)
