"""Reads a policy file, and remembers where each key stood so that any error can name its line."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from rebalance.files.reading import MEBIBYTE, FilePath, display_name, naming, read_text
from rebalance.files.yaml_text import Place
from rebalance.model.errors import InputError
from rebalance.policy.decoding import PolicyError, decode_section
from rebalance.policy.finding import Found, find_policy
from rebalance.policy.migration import decode_policy
from rebalance.policy.schema import Policy
from rebalance.policy.upstream.translation import translate

MOST_BYTES = 4 * MEBIBYTE
RECOMMENDED = "recommended"  # the name of the built-in, empty policy


@dataclass(frozen=True)
class LoadedPolicy:
    policy: Policy
    source: str = "the policy"
    notices: tuple[str, ...] = ()  # where a translated policy acts otherwise than upstream
    lines: Mapping[Place, int] = field(default_factory=dict)

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Adds the file and the line to a PolicyError raised inside."""
        try:
            yield
        except PolicyError as error:
            line = _line(self.lines, error.place)
            where = f"{self.source}: line {line}" if line else self.source
            raise InputError(f"{where}: {error}") from error


def load_policy(path: FilePath | None) -> LoadedPolicy:
    """Reads our policy or upstream's. Goals check their own settings later. Raises InputError."""
    if path is None or (str(path) == RECOMMENDED and not Path(path).is_file()):
        return LoadedPolicy(Policy())
    with naming(path):
        found = find_policy(read_text(path, MOST_BYTES))
    loaded = LoadedPolicy(Policy(), display_name(path), found.notices, found.lines)
    with loaded.locating():
        if not found.is_upstream:
            return replace(loaded, policy=_decode(found))
        policy, notices, origins = translate(found.value)
    lines = {ours: _line(found.lines, theirs) for ours, theirs in origins.items()}
    return LoadedPolicy(policy, f"{loaded.source}, as translated", found.notices + notices, lines)


def _decode(found: Found) -> Policy:
    if isinstance(found.value, dict):
        # Another kind of file or a later format is better named as such than by a key in it.
        head = {key: found.value[key] for key in ("kind", "apiVersion") if key in found.value}
        if head.get("kind") == "KubeSchedulerConfiguration":
            raise PolicyError("kind", "a scheduler's configuration goes under the key `scheduler`")
        decode_section(head, Policy)
    return decode_policy(found.value)


def _line(lines: Mapping[Place, int], place: Place) -> int:
    """The line of the place, or else of the nearest key above it; 0 if there is none."""
    places = (place[:length] for length in range(len(place), 0, -1))
    return next((lines[each] for each in places if each in lines), 0)
