"""The pods that a new DaemonSet would have: one on every node that it selects and tolerates."""

from frozendict import frozendict
from msgspec.structs import replace

from rebalance.model.base import HOSTNAME
from rebalance.model.nodes import CORDON, Toleration
from rebalance.model.pods import PodTerm, Template
from rebalance.model.values.selectors import Selector

_PREFIX = "node.kubernetes.io"
_MARK = "daemon set"  # unlike any real label
# The controller adds these to every pod.
_TOLERATIONS = (
    *(
        Toleration(f"{_PREFIX}/{key}", "Exists", "", "NoExecute")
        for key in ("not-ready", "unreachable")
    ),
    *(
        Toleration(f"{_PREFIX}/{key}-pressure", "Exists", "", "NoSchedule")
        for key in ("disk", "memory", "pid")
    ),
    Toleration(CORDON.key, "Exists", "", "NoSchedule"),
)


def daemon_template(template: Template, name: str) -> Template:
    """A template whose pods avoid each other.

    As many of them as there are nodes then need room on each. Unlike pods that are each pinned to
    a node, they are all alike, so that a large cluster is judged once and not node by node.
    """
    spec, apart = template.spec, PodTerm(HOSTNAME, Selector.of({_MARK: name}))
    spec = replace(
        spec,
        tolerations=tuple(dict.fromkeys(spec.tolerations + _TOLERATIONS)),
        anti_affinity=(*spec.anti_affinity, apart),
    )
    return replace(template, spec=spec, labels=frozendict({**template.labels, _MARK: name}))
