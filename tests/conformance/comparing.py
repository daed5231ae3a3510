"""Replays a recording through our model, and lists where the two disagree."""

import dataclasses
from collections import Counter

import msgspec
import numpy as np
from msgspec.structs import replace

from rebalance.model.snapshot import Origin
from rebalance.placement.placement import Placement
from rebalance.policy.scheduling import SchedulerConfig
from rebalance.scheduler.framework import Scheduler
from tests.inputs import from_objects


def replay(recording):
    """Yields each probe's first answer, our scheduler as of that moment, and the pod."""
    snapshot = from_objects(recording.objects)
    placement = Placement(dataclasses.replace(snapshot, origin=Origin(version=recording.version)))
    scheduler = Scheduler(placement, msgspec.convert(recording.config, SchedulerConfig))
    unasked = set(recording.probes)
    for answer in recording.answers:
        pod = placement.pod(answer.pod)
        if answer.pod in unasked:
            unasked.remove(answer.pod)
            last, node = recording.promised
            yield answer, scheduler, replace(pod, nominated_node=node) if pod.key == last else pod
        if answer.picked:
            placement.add(replace(pod, node=answer.picked))
    assert not unasked


def verdicts(recording):
    """Yields for each probe counts of what was compared, and any disagreement as a sentence."""
    for answer, scheduler, pod in replay(recording):
        fenced = np.array([node.fence is not None for node in scheduler.placement.nodes])
        landing = scheduler.landing(pod, fenced)
        if answer.refusal:
            counts = {"refused": 1}
        elif landing.sampled:
            sizes = {"sampled feasible": landing.feasible, "sampled landing": landing.nodes}
            counts = {"sampled": 1} | {name: int(mask.sum()) for name, mask in sizes.items()}
        else:
            counts = {"placed": 1, "scores": len(answer.scores)}
        check = _compare_refusal if answer.refusal else _compare_pick
        fault = check(answer, scheduler, pod, landing)
        yield counts, fault and f"{pod.key} ({pod.spec.scheduler_name}): {fault}"


def compare(recording):
    """Returns the verdicts' counts added up, and their disagreements."""
    totals, disagreements = Counter(), []
    for counts, fault in verdicts(recording):
        totals.update(counts, pods=1)
        if fault:
            disagreements.append(fault)
    return totals, disagreements


def _names(scheduler, mask):
    return {scheduler.placement.nodes[position].name for position in np.flatnonzero(mask)}


def _compare_refusal(answer, scheduler, pod, landing):
    if landing.feasible.any():
        return f"we find {sorted(_names(scheduler, landing.feasible))}; it says {answer.refusal}"
    can_be_helped = pod.spec.claims or any(not term.weight for term in pod.spec.affinity)
    if can_be_helped and scheduler.placement.nominated():
        return ""  # as company, or by attaching a volume, a nominee changes which reason is first
    if pod.nominated_node:
        return ""  # that node is filtered even where the scheduler would have passed over it
    funnel = scheduler.funnel(pod)
    if scheduler.placement.kubernetes < (1, 32):  # its message omits the nodes that it passed over
        funnel = [each for each in funnel if not each.reason.endswith("[NodeAffinity]")]
    counted = ", ".join(sorted(f"{nodes.sum()} {reason}" for _, reason, nodes in funnel))
    wordings = [counted, funnel[0].reason] if len(funnel) == 1 else [counted]
    heading = f"0/{len(landing.feasible)} nodes are available"
    if answer.refusal not in [f"{heading}: {wording}." for wording in wordings]:
        return f"we say {counted}; it says {answer.refusal}"
    return ""


def _compare_pick(answer, scheduler, pod, landing):
    feasible, ours = _names(scheduler, landing.feasible), _names(scheduler, landing.nodes)
    found = set(answer.scores) or {answer.picked}
    best = {node for node in found if answer.scores.get(node) == answer.scores.get(answer.picked)}
    if blocker := scheduler.unmodelled(pod):
        return f"it was placed, and we say {blocker.message}"
    if landing.sampled:
        if not found < feasible:
            return f"its window is not a part of our feasible nodes: {sorted(found - feasible)}"
        return "" if best <= ours else f"our landing set lacks {sorted(best - ours)}"
    if found != feasible and found != {pod.nominated_node}:
        return f"only we find {sorted(feasible - found)}; only it finds {sorted(found - feasible)}"
    for node, score in answer.scores.items():
        if (total := landing.scores[scheduler.placement.index[node]]) != score:
            return f"we score {node} {total}; it scores {score}: {answer.by_plugin[node]}"
    return "" if ours == best else f"our landing set is {sorted(ours)}; its best are {sorted(best)}"
