"""Starts a JobSet or a LeaderWorkerSet on chosen nodes, and ties no later pod to them."""

from tests.harness.admin import collection, path_of
from tests.harness.objects import Cluster
from tests.harness.waiting import wait_until


def start_on(live, owner, nodes):
    """Create `owner`, bind its pods to `nodes` in the order of `members`, and return them Ready.

    The scheduler is stopped meanwhile, so nothing checks that they fit. The owner must make all
    its pods without waiting for one to be bound.
    """
    name, scope = owner["metadata"]["name"], Cluster()
    scope.namespace(owner["metadata"]["namespace"])
    live.load(scope)
    live.plane.stop("kube-scheduler")
    live.call("POST", collection(owner), owner)
    wait_until(lambda: len(live.pods(name)) == len(nodes), what=f"{len(nodes)} pods of {name}")
    for pod, node in zip(members(live, name), nodes, strict=True):
        binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": node}}
        live.call("POST", f"{path_of(pod)}/binding", binding)
    live.configure_scheduler(live.plane.scheduler_config)
    live.wait_ready(name, len(nodes))
    live.kubelet.forget()
    return members(live, name)


def members(live, app):
    """The pods that are not terminating, Job by Job or group by group, and each leader first."""

    def rank(pod):
        return [part.zfill(6) for part in pod["spec"]["hostname"].split("-")]

    return sorted(live.pods(app), key=rank)
