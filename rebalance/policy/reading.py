"""Reads a policy file, and remembers where each key stood so that any error can name its line."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from rebalance.model.errors import InputError
from rebalance.model.files import MEBIBYTE, FilePath, display_name, read_content
from rebalance.model.yaml_text import Place, parse_yaml
from rebalance.policy.decoding import PolicyError, decode_section
from rebalance.policy.schema import Policy

MOST_BYTES = 4 * MEBIBYTE


@dataclass(frozen=True)
class LoadedPolicy:
    policy: Policy
    source: str = ""
    notices: tuple[str, ...] = ()
    lines: Mapping[Place, int] = field(default_factory=dict)

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Adds the file and the line to a PolicyError raised inside."""
        try:
            yield
        except PolicyError as error:
            places = (error.place[:length] for length in range(len(error.place), 0, -1))
            line = next((f"line {self.lines[each]}: " for each in places if each in self.lines), "")
            raise InputError(f"{self.source or 'the policy'}: {line}{error}") from error


def read_policy(path: FilePath | None) -> Policy:
    return load_policy(path).policy


def load_policy(path: FilePath | None) -> LoadedPolicy:
    if path is None:
        return LoadedPolicy(Policy())
    source = display_name(path)
    try:
        [document] = parse_yaml(str(read_content(path, MOST_BYTES), "utf-8"), with_lines=True)
    except ValueError as error:
        raise InputError(f"{source}: {error}") from error
    with LoadedPolicy(Policy(), source, (), document.lines).locating():
        return LoadedPolicy(decode_section(document.value, Policy), source, (), document.lines)
