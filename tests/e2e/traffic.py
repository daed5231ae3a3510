"""A steady stream of requests to a Service, from a pod in the cluster."""

from collections import Counter

from tests.e2e.cluster import PORT, SECONDS
from tests.harness.waiting import wait_until

FAILED = "FAILED"


class Traffic:
    """It asks about ten times a second, each time on a new connection, and never tries again."""

    def __init__(self, cluster, app):
        self._cluster = cluster
        spec = {"selector": {"app": app}, "ports": [{"port": PORT}]}
        address = cluster.create("v1", "Service", app, spec=spec)["spec"]["clusterIP"]
        ask = f"timeout 5 wget -q -O - http://{address}:{PORT}/ 2>/dev/null"
        script = (
            f"until {ask}; do sleep 1; done; while :; do {ask} || echo {FAILED}; sleep 0.1; done"
        )
        spec = {
            "containers": [cluster.container(script)],
            "nodeName": cluster.nodes[-1],
            "terminationGracePeriodSeconds": 0,
        }
        cluster.create("v1", "Pod", "client", {"app": "client"}, spec=spec)
        wait_until(lambda: cluster.ready("client") and self._lines(), SECONDS)

    def answers(self):
        """How many requests each pod has answered, and how many have FAILED, until after now."""
        sent = len(self._lines())
        wait_until(lambda: len(self._lines()) > sent + 20, SECONDS)
        answers = Counter(self._lines())
        print(f"requests: {answers.total()}, failed: {answers[FAILED]}")
        return answers

    def _lines(self):
        return self._cluster.log(*self._cluster.pods("client")).split()
