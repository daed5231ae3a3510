"""Answers `explain` for a pod that a run has stopped, from the Events that the run left on it."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rebalance.cli.flags import Flag
from rebalance.commands.inputs import Inputs
from rebalance.commands.places import Source
from rebalance.explanation.blockers import UnknownSubject
from rebalance.model.errors import ClusterError
from rebalance.model.values.wording import timestamp
from rebalance.results.explanation import Answer, Explanation

if TYPE_CHECKING:
    from rebalance.cluster.reads.pod_events import PodEvent

log = logging.getLogger(__name__)

_JOURNAL = "The journal or the log of a run names every pod that it evicted."


def explain_gone(inputs: Inputs, source: Source, key: str, unknown: UnknownSubject) -> Explanation:
    """Raises UnknownSubject again, with why an eviction cannot be ruled out, if none is known."""
    if source.snapshots:
        why = "A snapshot has no Events, so it cannot show whether a run evicted such a pod"
    elif source.redact:
        why = f"The Events that tell of evictions have real names, so {Flag.REDACT} reads none"
    else:
        try:
            if answers := _evictions(inputs, key):
                return Explanation(subject=key, nodes=len(inputs.snapshot.nodes), answers=answers)
            why = "No Event says that a run evicted it, but Events expire after about an hour"
        except ClusterError as error:
            cause = str(error).removesuffix(".")
            why = f"A run may have evicted it, but its Events could not be listed: {cause}"
    stop = "" if str(unknown).endswith("?") else "."
    raise UnknownSubject(f"{unknown}{stop} {why}. {_JOURNAL}") from unknown


def with_evictions(inputs: Inputs, explanation: Explanation) -> Explanation:
    """Adds the eviction of a pod that is still ending, or of an earlier pod of its name."""
    key = explanation.subject
    if not any(pod.key == key for pod in inputs.snapshot.pods):
        return explanation
    try:
        found = _evictions(inputs, key)
    except ClusterError as error:
        log.debug("the Events of %s were not read: %s", key, error)
        return explanation
    is_ending = any(each.pods for each in found)  # which says more than that it is idle
    present = [each for each in explanation.answers if not (is_ending and each.verdict == "idle")]
    return replace(explanation, answers=(*present, *found))


def _evictions(inputs: Inputs, key: str) -> tuple[Answer, ...]:
    """One answer for each pod of this name that a run has stopped, the latest first."""
    if inputs.api is None:
        return ()
    from rebalance.cluster.reads.pod_events import pod_events
    from rebalance.execution.move_events import REBALANCED, REPLACED

    events = [each for each in pod_events(inputs.api, *key.split("/", 1)) if each.event_time]
    events.sort(key=_seconds)
    stops = {each.involved_object.uid: each for each in events if each.reason == REBALANCED}
    landings = {each.involved_object.uid: each for each in events if each.reason == REPLACED}
    present = next((pod for pod in inputs.snapshot.pods if pod.key == key), None)
    answers: list[Answer] = []
    for uid, stop in reversed(stops.items()):
        is_present = present is not None and present.uid == uid
        if present and is_present and present.active:
            continue  # its job was resumed before the pod was stopped
        facts = stop.metadata.annotations
        if (landing := landings.get(uid)) and landing.reporting_instance == stop.reporting_instance:
            facts = facts | landing.metadata.annotations
        is_earlier = not is_present and bool(present or answers)
        answer = _answer(inputs, key, stop, facts, is_earlier=is_earlier)
        answers.append(replace(answer, pods=(key,) if is_present else ()))
    return tuple(answers)


def _answer(
    inputs: Inputs, key: str, stop: "PodEvent", facts: Mapping[str, str], *, is_earlier: bool
) -> Answer:
    from rebalance.execution import move_events as told

    pod = "an earlier pod of this name" if is_earlier else "it"
    verdict, done = "evicted", f"evicted {pod}"
    if stop.action == told.SUSPEND:
        verdict, done = "job_suspended", f"suspended the job that ran {pod}"
    message = f"run {stop.reporting_instance} {done}"
    if node := facts.get(told.SOURCE):
        message += f" {'from' if verdict == 'evicted' else 'on'} node {node}"
    message += f" at {timestamp(_seconds(stop))}"
    if goal := facts.get(told.GOAL):
        message += f", for the goal {goal}"
    message += f": {facts.get(told.FIX) or stop.message.removesuffix('.')}"
    if landed_on := facts.get(told.LANDED_ON):
        message += f"; its replacement {facts.get(told.REPLACEMENT, '')} landed on {landed_on}"
        if not any(each.uid == facts.get(told.REPLACEMENT_UID) for each in inputs.snapshot.pods):
            message += ", and has ended since"
    elif target := facts.get(told.TARGET):
        message += f"; its replacement was expected on {target}, and no landing is recorded"
    return Answer(key, "ended", verdict, message)


def _seconds(event: "PodEvent") -> float:
    return event.event_time.timestamp() if event.event_time else 0
