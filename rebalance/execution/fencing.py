"""The fences of one run: those of its moves, and the holds that outlast it."""

import logging
import math
from collections.abc import Collection, Mapping

from rebalance.cluster.client.api import Api
from rebalance.cluster.client.replies import Refused
from rebalance.cluster.writes import fences
from rebalance.execution.clock import Clock
from rebalance.execution.installations import Installations
from rebalance.execution.journal import Journal
from rebalance.execution.tracking.cluster_cache import ClusterCache
from rebalance.execution.waiting import Waits
from rebalance.holds.fences import holds_after
from rebalance.model.errors import ClusterError
from rebalance.model.nodes import Fence
from rebalance.model.values.wording import counted, listed
from rebalance.plan.plan import Plan
from rebalance.plan.timing import ready_timeout

log = logging.getLogger(__name__)

_ECHO_SECONDS = 10
_MARGIN_SECONDS = 600


class Fencing:
    def __init__(
        self, api: Api, clock: Clock, cache: ClusterCache, waiting: Waits, journal: Journal
    ) -> None:
        self._api, self._cache, self._waiting, self._journal = api, cache, waiting, journal
        self._clock, policy = clock, cache.policy
        # A fence is renewed at half of this, so it outlasts the move that needs it.
        self._lifetime = 2 * (ready_timeout(policy.guards) + _MARGIN_SECONDS)
        self._placed: dict[str, Fence] = {}  # noted before the request, whose reply may be lost
        self._installation = policy.guards.installation
        self._unlifted: set[str] = set()  # nodes that would not give up an earlier run's fence
        self._accepting: set[str] = set()  # nodes that are known to accept a fence
        self._steers = policy.steering == "fence"
        self._reserved: set[str] = set()  # by this run, whose next plan may choose other nodes
        self.holds: dict[str, Fence] = {}  # each stands, except while a move needs its node

    @property
    def fenced(self) -> frozenset[str]:
        """The nodes with a fence that we can lift: neither another's nor one that is refused."""
        cache = self._cache
        ours = (node for node, each in cache.fenced.items() if not cache.is_foreign(each))
        return frozenset(ours) - cache.unfenceable

    def lift_leftovers(self, installations: Installations) -> int:
        """Lifts expired holds and dead runs' fences. Returns how many were a move's."""
        now = self._clock.now()
        found = {n: f for n, f in self._cache.fenced.items() if not installations.needs(f, now)}
        self.holds = {node: each for node, each in found.items() if each.holds_at(now)}
        if nodes := sorted(found.keys() - self.holds.keys()):
            left = {found[node] for node in nodes}
            message = f"lifting {counted(len(nodes), 'fence')} that an earlier run left"
            self._journal.note("lift", message, logging.WARNING, nodes=nodes)
            try:
                fences.lift(self._api, nodes, lambda each: each not in left)
            except Refused as error:
                log.warning("some stay, and are counted in each prediction: %s", error)
                if self._steers:
                    self._unlifted = fences.standing(self._api).keys() & nodes
                    self._cache.refuse_fences(self._unlifted)
                return 0
            standing = self._cache.fenced.values()
            self._waiting.wait(lambda: left.isdisjoint(standing), _ECHO_SECONDS, may_halt=False)
        return sum(not each.kind for each in found.values())

    def hold(self, plan: Plan) -> None:
        """Places and renews the plan's holds, and lifts those that they replace."""
        if plan.is_unjudged or (plan.holds is None and not self._reserved):
            return
        now, before, holds = self._clock.now(), self.holds, plan.holds or ()
        kept = {node: each for node, each in before.items() if node not in self._reserved}
        self._reserved = {hold.node for hold in holds if hold.reason == "reserved"}
        after = holds_after(plan, kept, now)
        self.holds = {node: each for node, each in after.items() if node in self._cache.nodes}
        nodes, expires = [hold.node for hold in holds], math.ceil(now + plan.hold_seconds)
        message = f"holding {counted(len(nodes), 'node')}"
        self._journal.write("hold", message, nodes=nodes, expires=expires)
        self.keep_only(self.fenced - before.keys())

    def give_up_reservation(self, owner: int) -> None:
        """Leaves the reservation for `release` to lift, even if an earlier run placed it."""
        lost = {node: each for node, each in self.holds.items() if each.owner == owner}
        self.holds = {node: each for node, each in self.holds.items() if node not in lost}
        if self._steers:
            self._placed |= lost

    def lift_holds(self, nodes: Collection[str]) -> None:
        """Lifts the holds on nodes that are being drained, since nobody can use their room."""
        if held := sorted(self.holds.keys() & nodes):
            message = f"lifting the hold or reservation on {', '.join(held)}, which is drained"
            self._journal.note("lift", message, logging.WARNING, nodes=held)
            self.holds = {node: each for node, each in self.holds.items() if node not in held}
            self.keep_only(self.fenced.difference(held))

    def would_be_accepted(self, nodes: Collection[str]) -> bool:
        """Tries fences by dry runs. No later proof counts on a fence where one is refused."""
        unknown = set(nodes) - self._accepting - self._cache.unfenceable
        refused = fences.refusals(self._api, sorted(unknown))
        self._note_answers(unknown, refused)
        return not refused

    def stand(self, wanted: Collection[str]) -> bool:
        """Whether the cluster's fences are these."""
        return self.fenced == self._possible(wanted) or not self._steers

    def make(self, wanted: Collection[str]) -> bool:
        """Makes the cluster's fences these, and returns whether the watch then showed them.

        The scheduler watches nodes as we do, so that is the best sign that it knows of them.
        """
        if not self._steers:
            return True
        accepted = self._fence(self._possible(wanted))
        self._lift(self.fenced - set(wanted))
        return self._waiting.wait(lambda: self.stand(wanted), _ECHO_SECONDS) and accepted

    def keep_only(self, nodes: Collection[str]) -> None:
        """Lifts our fences from all other nodes, and puts back any hold that a move lifted."""
        self.make(self.fenced.intersection(nodes) | self.holds.keys())

    def release(self) -> tuple[str, ...]:
        """Lifts the fences of our moves, and returns the nodes on which a fence may be left."""
        # A run that took the Lease from us may have put its own fence in the place of ours.
        fenced = self._cache.fenced
        ours = [
            node
            for node, placed in self._placed.items()
            if node not in self.holds and fenced.get(node, placed).expires <= placed.expires
        ]
        try:
            self._lift(ours)
            if self._steers:
                lifted = {n: f for n, f in self.holds.items() if n not in fenced}
                fences.fence(self._api, lifted, self._installation)
        except ClusterError as error:
            log.error("fences are left; lift them with `rebalance release`: %s", error)
            return tuple(sorted({*ours, *self._unlifted}))
        return tuple(sorted(self._unlifted))

    def _possible(self, wanted: Collection[str]) -> set[str]:
        cache = self._cache
        nodes = (cache.nodes.keys() & wanted) - cache.unfenceable
        return {node for node in nodes if not cache.is_foreign(cache.fenced.get(node))}

    def _note_answers(self, asked: Collection[str], refused: Mapping[str, str]) -> None:
        self._accepting |= set(asked) - refused.keys()
        if nodes := sorted(refused):
            message = f"moves go on without a fence on {listed(nodes, 3)}: {refused[nodes[0]]}"
            self._journal.note("unfenced", message, logging.WARNING, nodes=nodes)
            self._cache.refuse_fences(nodes)

    def _fence(self, wanted: Collection[str]) -> bool:
        """Places or renews the fences, and returns whether every node accepted its own."""
        now, fenced = self._clock.now(), self._cache.fenced
        passing = Fence(math.ceil(now + self._lifetime), installation=self._installation)

        def is_due(node: str) -> bool:
            if node in self.holds or node not in fenced:
                return fenced.get(node) != self.holds.get(node, passing)
            return bool(fenced[node].kind) or fenced[node].expires < now + self._lifetime / 2

        if new := {node: self.holds.get(node, passing) for node in sorted(wanted) if is_due(node)}:
            message, expires = f"fencing {counted(len(new), 'node')}", passing.expires
            self._journal.write("fence", message, logging.DEBUG, nodes=list(new), expires=expires)
            self._placed |= new
            refused = fences.fence(self._api, new, self._installation)
            self._note_answers(new, refused)
            return not refused
        return True

    def _lift(self, nodes: Collection[str]) -> None:
        if nodes:
            message = f"lifting {counted(len(nodes), 'fence')}"
            self._journal.note("lift", message, logging.DEBUG, nodes=sorted(nodes))
            fences.lift(self._api, nodes, self._cache.is_foreign)
            for node in nodes:
                self._placed.pop(node, None)
