"""Applies the nodes that a command is asked to add and remove."""

from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches

from rebalance.cli.flags import Flag
from rebalance.model.errors import InputError
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.selector_syntax import parse_narrowing_selector
from rebalance.policy.schema import Policy
from rebalance.scenarios.adding import with_more_nodes
from rebalance.scenarios.removing import Remover

MOST_ADDED = 5000


def edited(
    snapshot: Snapshot, policy: Policy, add: Iterable[tuple[int, str]], remove: Iterable[str]
) -> Snapshot:
    """Both name the nodes of the real snapshot, so a node can be replaced by others like it."""
    known = [node.name for node in snapshot.nodes]
    removed = {name for each in remove for name in _named(snapshot, each)}
    counts = Counter[str]()
    for number, like in add:
        if like not in known:
            raise InputError(f"{Flag.ADD_NODES}: there is no node {like}{_hint(like, known)}")
        counts[like] += number
    if counts.total() > MOST_ADDED:
        raise InputError(f"{Flag.ADD_NODES}: at most {MOST_ADDED:,} nodes can be added")
    if counts:
        snapshot = with_more_nodes(snapshot, counts)
    return Remover(snapshot, policy).without(removed).snapshot if removed else snapshot


def _named(snapshot: Snapshot, text: str) -> list[str]:
    """A node's name, several with commas, or else a selector."""
    known = [node.name for node in snapshot.nodes]
    names = [each.strip().removeprefix("node/") for each in text.split(",")]
    if unknown := [name for name in names if name not in known]:
        if len(unknown) < len(names):
            wrong = unknown[0]
            raise InputError(
                f"{Flag.REMOVE_NODES}: there is no node {wrong!r}{_hint(wrong, known)}"
            )
        try:
            selector = parse_narrowing_selector(text)
        except ValueError as error:
            raise InputError(f"{Flag.REMOVE_NODES}: no node has that name, and {error}") from error
        names = [node.name for node in snapshot.nodes if selector.matches(node.labels)]
    if not names:
        message = f"no node has the name or the labels {text}{_hint(text, known)}"
        raise InputError(f"{Flag.REMOVE_NODES}: {message}")
    return names


def _hint(name: str, known: list[str]) -> str:
    return "".join(f"; did you mean {each}?" for each in get_close_matches(name, known, 1))
