"""Label selectors, node selectors and tolerations."""

from collections.abc import Iterable

from rebalance.model.nodes import Toleration
from rebalance.model.values.selectors import NodeTerm, Requirement, Selector
from rebalance.snapshot.wire.base import Wire


class Expression(Wire):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(Wire):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


class NodeSelectorTerm(Wire):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Wire):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class WireToleration(Wire):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


def selector(wire: LabelSelector | None) -> Selector | None:
    if wire is None:
        return None
    plain = Selector.of(wire.match_labels)
    more = wire.match_expressions
    return plain.narrowed(*_requirements(more)) if more else plain


def node_term(wire: NodeSelectorTerm) -> NodeTerm:
    return NodeTerm(_requirements(wire.match_expressions), _requirements(wire.match_fields))


def node_terms(wire: NodeSelector | None) -> tuple[NodeTerm, ...] | None:
    return None if wire is None else tuple(map(node_term, wire.node_selector_terms))


def tolerations(wires: Iterable[WireToleration]) -> tuple[Toleration, ...]:
    return tuple(
        Toleration(each.key, each.operator or "Equal", each.value, each.effect) for each in wires
    )


def _requirements(wires: Iterable[Expression]) -> tuple[Requirement, ...]:
    return tuple(Requirement(each.key, each.operator, tuple(sorted(each.values))) for each in wires)
