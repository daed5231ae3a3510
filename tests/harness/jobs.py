"""Training Jobs as people submit them: Indexed, with a failure policy and a checkpoint."""

from datetime import datetime, timedelta

from tests.harness.objects import NOW, Cluster, running

INDEX = "batch.kubernetes.io/job-completion-index"
DAY = 24 * 60
_IGNORE = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
SURVIVES = {"backoffLimit": 0, "podFailurePolicy": {"rules": [_IGNORE]}}
FRAGILE = {"backoffLimit": 0}
RETRIES = {"backoffLimit": 6}  # its pods are replaced while they are still terminating
SUSPEND = {"jobs": {"suspend": True}}
ANY_JOB = {"protect": {"jobs": False}}
PENDING = {"goals": {"pending": {}}}


class Training(Cluster):
    """`Training(a=8, b=4)` has nodes with so many GPUs."""

    def __init__(self, **gpus):
        super().__init__()
        for name, count in gpus.items():
            self.node(name, cpu=96, memory=768, gpu=count)

    def train(
        self, name, nodes, gpu, minutes=DAY, checkpoint="on-stop", terms=SURVIVES, *, ring=True,
        annotations=None, **spec,
    ):  # fmt: skip
        """A Job that started so many minutes ago. Its pods need each other, unless not a `ring`."""
        marks = ({"rebalance/checkpoint": checkpoint} if checkpoint else {}) | (annotations or {})
        spec |= {"subdomain": name} if ring and len(nodes) > 1 else {}
        pods = self.app(
            name, nodes, spec.pop("cpu", 4), 16, gpu, "ml", "Job", annotations=marks,
            owner={"completionMode": "Indexed", **terms}, **spec,
        )  # fmt: skip
        since = (datetime.fromisoformat(NOW) - timedelta(minutes=minutes)).isoformat()
        for index, pod in enumerate(pods):
            for each in ("labels", "annotations"):
                pod["metadata"][each][INDEX] = str(index)
            pod["metadata"]["finalizers"] = ["batch.kubernetes.io/job-tracking"]
            if "nodeName" in pod["spec"]:
                pod["status"] = running(since=since)
        return pods

    def waits(self, name="large", gpu=8, pods=1, **spec):
        return self.train(name, [None] * pods, gpu, checkpoint="", **spec)


def split_ring(terms=SURVIVES, **options):
    """A gang has half of each of two eight-GPU nodes, and a job waits for a whole one."""
    cluster = Training(a=8, b=8)
    cluster.train("ring", ["a", "b"], 4, terms=terms, **options)
    cluster.waits()
    return cluster


def in_the_way(**job):
    """A Job's pod of two GPUs is all that keeps a waiting job off node a, and b has room for it."""
    cluster = Training(a=8, b=4)
    cluster.train("small", ["a"], 2, **job)
    cluster.waits()
    return cluster
