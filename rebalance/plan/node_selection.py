"""The nodes that a drain names by their labels."""

from collections.abc import Sequence

from rebalance.cli.flags import Flag
from rebalance.model.conventions.well_known import CONTROL_PLANE_LABELS
from rebalance.model.errors import InputError
from rebalance.model.nodes import Node
from rebalance.model.values.selector_syntax import parse_selector
from rebalance.model.values.wording import listed

_NAMED = 3


def selected_nodes(nodes: Sequence[Node], selectors: Sequence[str]) -> tuple[str, ...]:
    """The nodes that match any selector. Raises InputError for what is likely to be a mistake."""
    names = {node.name for text in selectors for node in _matching(nodes, text)}
    if len(names) == len(nodes):
        raise InputError(
            f"{Flag.NODES} matches every node, so no pod would have anywhere to go; "
            "narrow it, or name the nodes"
        )
    return tuple(sorted(names))


def _matching(nodes: Sequence[Node], text: str) -> list[Node]:
    selector = parse_selector(text)
    found = [node for node in nodes if selector.matches(node.labels)]
    if not found:
        is_name = any(node.name == text for node in nodes)
        hint = f"; to name that node, leave out {Flag.NODES}" if is_name else ""
        raise InputError(f"{Flag.NODES} {text}: no node has these labels{hint}")
    required = {each.key for each in selector.requirements if not each.accepts(None)}
    for label in CONTROL_PLANE_LABELS if required.isdisjoint(CONTROL_PLANE_LABELS) else ():
        if names := [node.name for node in found if label in node.labels]:
            raise InputError(
                f"{Flag.NODES} {text}: it matches the control plane ({listed(names, _NAMED)}); "
                f"add ',!{label}' to leave that out. To drain it, name the nodes or select them "
                "by that label"
            )
    return found
