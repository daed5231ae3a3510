"""Commands for the user to run next, with the flags that this one was given."""

import shlex
from dataclasses import dataclass, field
from itertools import chain

from rebalance.cli.flags import Flag
from rebalance.cli.options import Planning
from rebalance.commands.places import PolicySource, RunFiles, Source
from rebalance.model.overrides import Overrides
from rebalance.model.values.durations import format_duration
from rebalance.plan.plan import Spelled
from rebalance.plan.request import DrainRequest, Request, ReserveRequest

_NO_OVERRIDES = Overrides()


@dataclass(frozen=True)
class CommandLines:
    source: Source
    given: PolicySource = field(default_factory=PolicySource)
    files: RunFiles = field(default_factory=RunFiles)
    planning: Planning | None = None

    def line(self, *words: str, more: Overrides = _NO_OVERRIDES) -> str:
        """Each of `more` takes the place of the same flag, but for --allow, which adds up.

        The command is for the live cluster. Under --redact the given flags have real names.
        """
        source, added = self.source, _overrides(more)
        replaced = {flag for flag, _ in added} - {Flag.ALLOW}
        given = _set(
            (Flag.KUBECONFIG, source.kubeconfig),
            (Flag.CONTEXT, source.context),
            (Flag.POLICY, self.given.policy),
            *(pair for pair in _overrides(self.given) if pair[0] not in replaced),
            ("--journal", self.files.journal),
            (Flag.SAVE_TO, self.files.save_to),
        )
        kept = [] if source.redact else given
        return shlex.join(["rebalance", *words, *chain(*kept, *added)])

    def dry_run(self, request: Request) -> str:
        return self.line(*self._asking("plan", request))

    def spell(self, request: Request, more: Overrides) -> Spelled:
        """The command that would carry out an option."""
        command = self.line(*self._asking("run", request), Flag.EXECUTE, more=more)
        return Spelled(tuple(chain(*_overrides(more))), command)

    def _asking(self, command: str, request: Request) -> list[str]:
        match request, self.planning:
            case DrainRequest(), _:
                return ["drain", *request.cordons]
            case ReserveRequest(), Planning(manifest=manifest, hold_for=seconds):
                flags = _set((Flag.FILENAME, manifest), ("--hold-for", _duration(seconds)))
                return [command, *chain(*flags)]
        return [command, Flag.FOR, request.subject]


def _overrides(overrides: Overrides) -> list[tuple[str, str]]:
    return _set(
        (Flag.SURGE, overrides.surge),
        *((Flag.ALLOW, keys) for keys in overrides.allow),
        *((Flag.NAMESPACE, names) for names in overrides.namespaces),
        (Flag.SELECTOR, overrides.selector),
        (Flag.MAX_EVICTIONS, overrides.max_evictions),
        (Flag.MAX_PER_NODE, overrides.max_per_node),
        (Flag.MAX_PER_NAMESPACE, overrides.max_per_namespace),
        (Flag.READY_TIMEOUT, _duration(overrides.ready_timeout)),
        (Flag.DEADLINE, _duration(overrides.deadline)),
    )


def _set(*pairs: tuple[str, object]) -> list[tuple[str, str]]:
    return [(str(flag), str(value)) for flag, value in pairs if value is not None]


def _duration(seconds: float | None) -> str | None:
    return None if seconds is None else format_duration(seconds)
