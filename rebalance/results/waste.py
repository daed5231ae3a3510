"""Who strands GPUs, and how many nodes could be had back. docs/gpus.md defines each figure."""

from rebalance.results.stamps import Stamped


class Pin(Stamped, frozen=True, kw_only=True):
    """A workload whose pods keep the free GPUs of some nodes from being used."""

    namespace: str
    workload: str  # its name
    kind: str
    age_seconds: int  # of its oldest pod on those nodes
    nodes: tuple[str, ...]
    stranded_gpus: float  # a node's are shared equally among the workloads that pin it
    code: str = ""  # of the hardest thing that keeps one of those pods; empty if nothing does
    message: str = ""
    remedy: str = ""
    flags: tuple[str, ...] = ()  # that would lift all that keeps them; empty if none would
    lost_gpu_seconds: int = 0  # if they moved


class Regainable(Stamped, frozen=True, kw_only=True):
    """The nodes on which evictions could free every GPU, and at what price."""

    flags: tuple[str, ...]  # empty for the policy as it is
    nodes: tuple[str, ...]
    gpus: int  # all that those nodes have
    evictions: int
    lost_gpu_seconds: int
    outages: tuple[str, ...]  # the workloads that would have no Ready pod meanwhile
