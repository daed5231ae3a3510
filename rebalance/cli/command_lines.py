"""Commands for the user to run next, with the flags that this one was given.

Each names its cluster, so that it does not go to whatever context is current when it is pasted.
"""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from rebalance.cli.flags import Flag
from rebalance.commands.places import PolicySource, RunFiles, Source
from rebalance.model.overrides import Overrides
from rebalance.model.values.durations import format_duration
from rebalance.plan.plan import Spelled
from rebalance.plan.request import DrainRequest, Request, ReserveRequest

_NO_OVERRIDES = Overrides()
_UNKNOWN_CONTEXT = "CONTEXT"  # as printed, the command then fails with a list of the real ones
_ANSWERS = (
    "status",
    "explain",
    "plan",
    "capacity",
)  # these give the same answer only from the same files
_OVERRIDDEN = ("explain", "plan", "run", "drain", "admit", "doctor", "capacity")
_WITH_POLICY = (*_OVERRIDDEN, "status", "snapshot", "stop", "resume", "release")
# Other layers name a command in backticks, and leave its flags to this one.
_NAMED = re.compile(r"`(rebalance [a-z]+|kubectl)([^`]*)`")


@dataclass(frozen=True)
class Planning:
    """The flags that say what a plan is asked for."""

    time_limit: float
    only: str = ""
    manifest: str | None = None
    hold_for: float | None = None


@dataclass(frozen=True)
class CommandLines:
    source: Source
    given: PolicySource = field(default_factory=PolicySource)
    files: RunFiles = field(default_factory=RunFiles)
    planning: Planning | None = None

    def line(self, *words: str, more: Overrides = _NO_OVERRIDES) -> str:
        """Each of `more` takes the place of the same flag, but for --allow, which adds up."""
        return shlex.join(["rebalance", *words, *self._flags(words, more)])

    def completed(self, text: str) -> str:
        """The text with the flags added to each command that it names."""

        def complete(found: re.Match[str]) -> str:
            program, rest = found.groups()
            if Flag.CONTEXT in rest or Flag.SNAPSHOT in rest:
                return found[0]
            if program == "kubectl":
                return f"`{shlex.join([program, *chain(*self._cluster())])}{rest}`"
            flags = self._flags([*program.split()[1:], *rest.split()], _NO_OVERRIDES)
            return f"`{' '.join(filter(None, [program + rest, shlex.join(flags)]))}`"

        return _NAMED.sub(complete, text)

    def dry_run(self, request: Request, *words: str) -> str:
        return self.line(*self._asking("plan", request), *words)

    def execution(self, request: Request, more: Overrides = _NO_OVERRIDES) -> str:
        return self.line(*self._asking("run", request), Flag.EXECUTE, more=more)

    def spell(self, request: Request, more: Overrides) -> Spelled:
        """The command that would carry out an option."""
        command = self.execution(request, more)
        if self.source.is_edited:  # a run would act on the real cluster, for which this is no plan
            command = (
                "" if request.cordons else self.line(*self._asking("plan", request), more=more)
            )
        return Spelled(tuple(chain(*_overrides(more))), command)

    def _flags(self, words: Sequence[str], more: Overrides) -> list[str]:
        """Under --redact the given flags have real names, so they are left out."""
        command, source, added = words[0], self.source, _overrides(more)
        if command not in (*_WITH_POLICY, "apply"):
            return []
        can_reread = not (source.redact or any(map(_is_stream, source.snapshots)))
        files = source.snapshots if can_reread else ()
        if files and command in _ANSWERS and Flag.OUT not in words:
            flags = _set(*((Flag.SNAPSHOT, each) for each in files))
        else:
            flags = self._cluster()
        if command in _ANSWERS:
            flags += _set(
                *((Flag.ADD_NODES, f"{count}:{like}") for count, like in source.add_nodes)
            )
            flags += _set(*((Flag.REMOVE_NODES, each) for each in source.remove_nodes))
        replaced = {flag for flag, _ in added} - {Flag.ALLOW}
        # In a pod the policy is a file of that pod, and these commands can find their way without.
        is_in_pod = not (source.snapshots or source.reached.context)
        if command in _WITH_POLICY and not (is_in_pod and command not in _OVERRIDDEN):
            given = _set((Flag.POLICY, self.given.policy))
        else:
            given = []
        if command in _OVERRIDDEN:
            given += [pair for pair in _overrides(self.given) if pair[0] not in replaced]
        if Flag.EXECUTE in words and command in ("run", "drain"):
            given += _set((Flag.DEADLINE, _duration(self.given.deadline)))
            given += _set(("--journal", self.files.journal), (Flag.SAVE_TO, self.files.save_to))
        return list(chain(*flags, *([] if source.redact else given), *added))

    def _cluster(self) -> list[tuple[str, str]]:
        source = self.source
        if source.redact:
            return _set((Flag.CONTEXT, _UNKNOWN_CONTEXT))
        context = source.context or source.reached.context or _UNKNOWN_CONTEXT
        return _set((Flag.KUBECONFIG, source.kubeconfig), (Flag.CONTEXT, context))

    def _asking(self, command: str, request: Request) -> list[str]:
        match request, self.planning:
            case DrainRequest(), _:
                flags = _set(*((Flag.LEAVE, each) for each in request.leave))
                return ["drain", *request.cordons, *chain(*flags)]
            case ReserveRequest(), Planning(manifest=manifest, hold_for=seconds):
                flags = _set((Flag.FILENAME, manifest), ("--hold-for", _duration(seconds)))
                return [command, *chain(*flags)]
        return [command, *([Flag.FOR, request.subject] if request.subject else [])]


def _is_stream(path: str) -> bool:
    """Standard input, or a pipe such as a shell makes of <(...)."""
    return path == "-" or path.startswith(("/dev/", "/proc/")) or Path(path).is_fifo()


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
    )


def _set(*pairs: tuple[str, object]) -> list[tuple[str, str]]:
    return [(str(flag), str(value)) for flag, value in pairs if value is not None]


def _duration(seconds: float | None) -> str | None:
    return None if seconds is None else format_duration(seconds)
