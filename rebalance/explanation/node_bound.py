"""The remedy for a pod that blocks a drain and seems to belong to its node."""

from collections.abc import Iterable, Iterator

from rebalance.cli.flags import Flag
from rebalance.controllers.owners import belongs_to_node, controller_of, never_recreated
from rebalance.model.base import HOSTNAME
from rebalance.model.blockers import Blocker, Code
from rebalance.model.conventions.well_known import COMPONENT_LABELS
from rebalance.model.pods import Pod
from rebalance.model.values.selectors import NodeTerm
from rebalance.simulation.simulation import Simulation


def with_leave_remedies(simulation: Simulation, blockers: Iterable[Blocker]) -> Iterator[Blocker]:
    """Only the user knows if such a pod may end with its node, so the usual remedy stays too."""
    nodes = set(simulation.request.cordons)
    pods = [p for p in simulation.snapshot.pods if p.node in nodes and not belongs_to_node(p)]
    bound = {pod.key: pod for pod in pods if _seems_bound(simulation, pod)}
    taken = {label for pod in pods if pod.key not in bound for label in pod.labels.items()}
    for each in blockers:
        if (pod := bound.get(each.subject)) is None:
            yield each
            continue
        own = (key for key in COMPONENT_LABELS if key in pod.labels)
        labels = (f"{key}={pod.labels[key]}" for key in own if (key, pod.labels[key]) not in taken)
        leave = f"drain with {Flag.LEAVE} {next(labels, 'SELECTOR')}"
        yield each.replace(remedy=f"if it belongs to its node, {leave}; otherwise {each.remedy}")


def _seems_bound(simulation: Simulation, pod: Pod) -> bool:
    snapshot = simulation.snapshot
    refused = never_recreated(snapshot, simulation.policy.owners, pod)
    if refused and refused.code == Code.UNKNOWN_OWNER:
        return True
    workload = controller_of(snapshot, pod)
    template = workload.template if workload else None
    spec = template.spec if template else pod.spec
    return bool(
        (template and template.node)
        or HOSTNAME in spec.node_selector
        or (spec.required_nodes and len(spec.required_nodes) == 1 and _pins(*spec.required_nodes))
    )


def _pins(term: NodeTerm) -> bool:
    on_names = (*term.fields, *(each for each in term.expressions if each.key == HOSTNAME))
    return any(each.operator == "In" and len(each.values) == 1 for each in on_names)
