"""One goal for a plugin that runs in two profiles, where it can evict just what the two would."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rebalance.model.values.durations import parse_duration

Settings = dict[str, Any]


def merged_goal(first: Settings, second: Settings) -> Settings | None:
    """Both settings as one; None unless one covers the other, or one difference can be joined."""
    own, other = _flat(first), _flat(second)
    differing = [key for key in own | other if own.get(key) != other.get(key)]
    if not all(key in _EITHER for key in differing):
        return None
    joined = {key: _EITHER[key](own.get(key), other.get(key)) for key in differing}
    # Joining two settings at once would also take pods that meet one of each profile.
    covers = any(all(joined[key] == each.get(key) for key in joined) for each in (own, other))
    if not (covers or len(joined) == 1 or joined.keys() == {"required", "preferred"}):
        return None
    return _nested({key: value for key, value in (own | joined).items() if value is not None})


def _union(own: list[Any] | None, other: list[Any] | None) -> list[Any] | None:
    """Joins two lists of what may go. Without a list, everything may."""
    if not (own and other):
        return None
    wider = (each for each in (own, other) if {*each} == {*own, *other})
    return next(wider, sorted({*own, *other}))


def _common(own: list[str] | None, other: list[str] | None) -> list[str] | None:
    """Joins two lists of what must stay."""
    return [each for each in own or () if each in (other or ())] or None


_shorter = partial(min, key=parse_duration)

# How to set a key so that it takes the pods that either value takes.
_EITHER: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(("select.namespaces", "constraints", "reasons", "ownerKinds"), _union),
    **dict.fromkeys(("select.excludeNamespaces", "excludeOwnerKinds", "excluded"), _common),
    **dict.fromkeys(("maxAge", "minAge"), _shorter),
    **dict.fromkeys(("required", "preferred"), max),
    "included": _union,
    "minRestarts": min,
}


def _flat(settings: Settings) -> Settings:
    select = {f"select.{key}": value for key, value in settings.get("select", {}).items()}
    return {key: value for key, value in settings.items() if key != "select"} | select


def _nested(flat: Settings) -> Settings:
    select = {key.removeprefix("select."): flat[key] for key in flat if key.startswith("select.")}
    settings = {key: value for key, value in flat.items() if not key.startswith("select.")}
    return settings | ({"select": select} if select else {})
