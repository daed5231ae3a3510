"""What the checker has refused, kept so that the next model does not propose it again."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from rebalance.goals.findings import Finding
from rebalance.model.blockers import Blocker, Code
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.scheduler.sampling import ALWAYS_SCORED
from rebalance.scheduler.starting import equivalence_key
from rebalance.solver.milp.formulation import Formulation, Proposal
from rebalance.solver.victims import Victims

_MOST_FAILURES = 12  # in a row, before the search leaves a finding
_MOST_GAPS_TAKEN = 3  # the pod that takes one node's gap will take most others' too
# One at a time, the cheap pods that return to their node could use up all the other tries.
_FAILURES_BEFORE_PREDICTING = 6
_MOST_MISSES = 2  # of a target with a soft taint, before it is given up
_MISSES = (Code.NOT_ATTRACTED, Code.NO_SPOT, Code.NOT_BETTER)


class RejectedProposals:
    def __init__(self, victims: Victims) -> None:
        self._victims = victims
        self._placement = victims.placement
        self.cuts: list[frozenset[str]] = []  # no-good cuts: victims that may not all go
        self._last: dict[Hashable, Blocker] = {}
        self._failures: Counter[Hashable] = Counter()
        self._barred: dict[Hashable, Mask] = {}  # nodes that may not be cleared for this demand
        self._missed: Counter[int] = Counter()  # by target that has a soft taint
        self.last_resort_refused = False
        self.outdated = False  # a fix has been made since something failed

    def last(self, found: Finding) -> Blocker | None:
        return self._last.get(found.topic)

    def still_open(
        self, findings: Sequence[Finding], kind: type[Formulation[Any]]
    ) -> list[Finding]:
        """The findings that are not given up, each without the nodes that are barred to it."""
        left = {found: found for found in findings if self._failures[found.topic] < _MOST_FAILURES}
        for topic, nodes in self._barred.items():
            barred = [found for found in left if found.topic == topic]
            left |= zip(barred, kind.without_nodes(barred, nodes), strict=True)
        return list(left.values())

    def forget(self, findings: Iterable[Finding]) -> None:
        """Drops every cut, since the rules that led to them have been loosened."""
        self.cuts.clear()
        self._victims.ruled_out.clear()
        for topic in (found.topic for found in findings):
            self._failures[topic] = 0
            self._last.pop(topic, None)

    def passed(self, proposal: Proposal) -> None:
        self.outdated |= bool(self._last)
        for topic in (found.topic for found in proposal.findings):
            self._failures[topic] = 0
            self._last.pop(topic, None)

    def failed(self, proposal: Proposal, why: Blocker, kind: type[Formulation[Any]]) -> None:
        self.last_resort_refused |= why.code in (Code.WOULD_GATHER, Code.AVOIDED_NODE)
        gap_taken = why.code == Code.GAP_TAKEN
        victims = {draft.victim.key: draft.victim for draft in proposal.drafts}
        for topic in {found.topic for found in proposal.findings}:
            self._last[topic] = why if why.subject in victims else why.replace(subject="")
            self._failures[topic] += _MOST_FAILURES // _MOST_GAPS_TAKEN if gap_taken else 1
            if (
                why.code == Code.NOT_ATTRACTED
                and self._failures[topic] >= _FAILURES_BEFORE_PREDICTING
            ):
                self._victims.require_attraction()
            if gap_taken:  # the same victims may still do for the pod that would take the gap
                barred = self._barred.setdefault(topic, self._placement.nowhere())
                barred[list(proposal.clears)] = True
        if not proposal.clears:
            self._rule_out(proposal.drafts[0].victim, why)
        elif why.code in _MISSES and self._give_up_tainted_targets(proposal):
            pass  # the same victims may do with other targets
        elif why.subject in victims and why.code == Code.NOT_ATTRACTED:
            self._rule_out(victims[why.subject], why)
        elif not (gap_taken and kind.bars_nodes):
            self.cuts.append(frozenset(victims))

    def _give_up_tainted_targets(self, proposal: Proposal) -> bool:
        """A fence only ties with another soft taint, so such a node may be out of reach."""
        tainted = {
            target
            for victim, target, _ in proposal.drafts
            if target is not None and self._victims.repelling(victim)[target]
        }
        self._missed.update(tainted)
        given_up = [node for node in tainted if self._missed[node] >= _MOST_MISSES]
        self._victims.give_up(given_up)
        return bool(given_up)

    def _rule_out(self, culprit: Pod, why: Blocker) -> None:
        # Under sampling the fault is rarely the source's, and trying each in turn takes minutes.
        everywhere = why.code == Code.NOT_ATTRACTED and len(self._placement.nodes) > ALWAYS_SCORED
        kin = self._placement.owned_by(culprit.namespace, culprit.owner) if culprit.owner else ()
        for pod in (culprit, *kin):
            if equivalence_key(pod) == equivalence_key(culprit) and (
                everywhere or pod.node == culprit.node
            ):
                self._victims.ruled_out[pod.key] = why.replace(subject=pod.key)
