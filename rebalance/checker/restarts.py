"""The proof for a gang, whose members stop together and return in any order.

Every node that a member fits is in its landing set or fenced. The places in the landing set are
counted, less all that waiting pods could take while the gang is down.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rebalance.checker.any_order import Arrivals, places_left, slots, stray_node, uncountable
from rebalance.checker.harmlessness import Ban, GoalMove, bans
from rebalance.checker.preemption import could_preempt, preemptor
from rebalance.demand.waiters import all_fit
from rebalance.goals.goal import Goal
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.kueue import POD_SET_NAME, KueueWorkload
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.placement.arrays import Mask
from rebalance.plan.plan import Move, Step
from rebalance.plan.strategy import Strategy
from rebalance.protection.readmission import reactivation_obstacle
from rebalance.scheduler.kueue_topology import SAME_DOMAIN, domains_by_room
from rebalance.scheduler.starting import one_per_node
from rebalance.simulation.landing import effective_fences
from rebalance.simulation.transition import Transition


@dataclass(frozen=True, eq=False)
class Role:
    """The members whose replacements are alike."""

    members: tuple[Transition, ...]
    feasible: Mask  # once the gang has stopped
    bans: tuple[Ban, ...]

    @property
    def pod(self) -> Pod:
        return self.members[0].replacement

    @property
    def harmless(self) -> Mask:
        nodes: Mask = np.logical_and.reduce([self.feasible, *(~ban.nodes for ban in self.bans)])
        return nodes

    def on(self, nodes: Mask) -> Arrivals:
        return Arrivals(self.pod, nodes, len(self.members))


class _Takers(NamedTuple):
    """What waits, and would fit while the gang is down."""

    served: list[Arrivals]
    rivals: list[Arrivals]
    workloads: list[KueueWorkload]  # those among them that Kueue admits once they have room


class Restart:
    """One gang's moves in a fix, on the placement as the fix's earlier moves have left it."""

    def __init__(
        self, goal: Goal[Any], step: Step, transitions: Sequence[Transition], span: range
    ) -> None:
        """`transitions` are those of all the step's moves, and `span` has the gang's positions."""
        self.members = members = transitions[span.start : span.stop]
        self._simulation = simulation = members[0].simulation
        self._placement, self._scheduler = simulation.placement, simulation.scheduler
        self._goal, self._fix = goal, step.fix
        gang = simulation.units.gang_of(members[0].victim)
        assert gang is not None  # the checker has matched the moves with its members
        self.gang = gang
        self._later = list(zip(step.moves[span.stop :], transitions[span.stop :], strict=False))
        self._suspends = members[0].strategy is Strategy.SUSPEND
        # A suspended gang that is the last to move is resumed only once the served pods are placed.
        served_first = self._suspends and not self._later and self._served_start_at_once()
        is_open = goal.makes_room and not served_first
        self.kept_clear = simulation.mask(step.fix.clears if is_open else ())
        self.roles = list(self._roles(step.moves[: span.start]))
        self._takers = self._find_takers()

    def obstacle(self) -> Blocker | None:
        """Why no landing set could be proven."""
        pods = [role.pod for role in self.roles]
        why = uncountable(self._placement, pods)
        if self.gang.is_pinned and len(self.members) > 1 and any(map(one_per_node, pods)):
            why = "may not share a node, which Kueue does not consider"
        if why:
            message = f"the members of {self.gang.name} {why}, so their return cannot be proven"
            return self._fail(Code.UNMODELLED_PLUGIN, message, "restart it by hand")
        if found := preemptor(self._scheduler, self.gang.members):
            message = (
                f"once {self.gang.name} stops, {found[0].title} could preempt pods on {found[1]}"
            )
            return self._fail(Code.WOULD_PREEMPT, message)
        queued, rivals = self.gang.queued, self._takers.workloads
        if self._suspends and queued:
            why = reactivation_obstacle(self._placement, queued, rivals)
        return self._fail(Code.WOULD_REQUEUE, f"its Workload {why}") if why else None

    def failure(self, moves: Sequence[Move]) -> Blocker | None:
        """Why the gang's moves, as stated, are not proven."""
        by_pod, fences = {move.pod: move for move in moves}, moves[0].fences
        stated = []
        for role in self.roles:
            own = [by_pod[each.victim.key] for each in role.members]
            if any(m.fences != fences or m.landing_set != own[0].landing_set for m in own):
                return self._fail(Code.INVALID_PLAN, "its members must have one proof")
            stated.append(self._simulation.mask(own[0].landing_set))
        fenced = effective_fences(self._simulation, self._simulation.mask(fences))
        if self.gang.is_pinned:
            fenced = self._placement.nowhere()  # Kueue ignores them
        targets = [move.target for move in moves]
        groups = [role.on(nodes) for role, nodes in zip(self.roles, stated, strict=True)]
        failures = (
            self._bad_node(role, own.nodes, fenced, targets)
            or self._without_a_place(role, own, [g for g in groups if g is not own], fenced)
            for role, own in zip(self.roles, groups, strict=True)
        )
        return self.obstacle() or next(filter(None, failures), None) or self._crowding(groups)

    def measured_like(self, role: Role, targets: Sequence[str]) -> Mask:
        """The gang's own nodes, and those that every goal measures like one of the targets."""
        simulation, nodes = self._simulation, self._placement.everywhere()
        for goal in (self._goal, *simulation.binding_goals(self._goal)):
            for classes in goal.node_classes(role.pod):
                nodes &= np.isin(classes, classes[simulation.mask(targets)])
        return nodes | simulation.mask(each.victim.node for each in self.members)

    @contextmanager
    def _stopped(self, *, earlier_too: bool = False) -> Iterator[None]:
        with self._placement.trial():
            for each in self.members:
                self._placement.remove(each.victim)
            if earlier_too:
                self.members[0].finish_earlier_moves()
            yield

    def _served_start_at_once(self) -> bool:
        """Whether the served pods need nothing but their room, so a run can wait for them."""
        placement, pending, own = self._placement, self._simulation.pending, self._placement.own_pod
        unplaced = {pod.key for demand in pending.unplaced for pod in demand.pods}
        exist = all(key in unplaced or placement.pod(key) for key in self._fix.serves)
        return exist and not (own and own.node in self._fix.clears)

    def _roles(self, earlier: Sequence[Move]) -> Iterator[Role]:
        alike = defaultdict[Hashable, list[Transition]](list)
        for each in self.members:
            pod = each.replacement
            alike[pod.spec, pod.labels.get(POD_SET_NAME), each.overlaps].append(each)
        for members in alike.values():
            with self._stopped(earlier_too=True):
                feasible = self._scheduler.feasible(members[0].replacement)
            found = (ban for each in members for ban in bans(GoalMove(each, self._goal, earlier)))
            binding = (ban for ban in found if not ban.is_source and (ban.nodes & feasible).any())
            yield Role(tuple(members), feasible, tuple(binding))

    def _find_takers(self) -> _Takers:
        """A pod that exists and waits can take only the room that this fix frees."""
        simulation, takers = self._simulation, _Takers([], [], [])
        freed = simulation.mask([*self._fix.clears, *(each.victim.node for each in self.members)])

        def add(pods: Sequence[Pod], within: Mask) -> None:
            kinds = Counter((pod.spec, pod.key in self._fix.serves) for pod in pods)
            examples = {pod.spec: pod for pod in pods}
            for (spec, is_served), many in kinds.items():
                nodes = within & self._where(examples[spec])
                group = takers.served if is_served else takers.rivals
                group.extend([Arrivals(examples[spec], nodes, many)] if nodes.any() else [])

        with self._stopped(earlier_too=True):
            positions = np.flatnonzero(freed).tolist()
            waiting = {p.key: p for n in positions for p in simulation.waiting.with_room_on(n)}
            add(list(waiting.values()), freed)
            queued = (each for each in simulation.pending.demands if not each.exists)
            to_come: list[Pod] = []
            for demand in {d.subject: d for d in (*queued, *simulation.pending.unplaced)}.values():
                pods = [pod for pod in demand.pods if self._placement.pod(pod.key) is None]
                if pods and all_fit(self._scheduler, pods):
                    to_come += pods
                    takers.workloads.extend([demand.unplaced] if demand.unplaced else [])
            add(to_come, self._placement.everywhere())
        return takers

    def _where(self, pod: Pod) -> Mask:
        if self._scheduler.unmodelled(pod):
            return self._scheduler.open_to(pod) & (self._placement.slots(requests(pod)) > 0)
        return self._scheduler.feasible(pod)

    def _bad_node(
        self, role: Role, stated: Mask, fenced: Mask, targets: Sequence[str]
    ) -> Blocker | None:
        reachable = role.feasible & (stated | ~fenced)
        for ban in role.bans:
            if names := self._simulation.names(reachable & ban.nodes):
                message = f"a member of {self.gang.name} could land on {names[0]}, {ban.reason}"
                return self._fail(ban.code, ban.reason if ban.is_sentence else message, ban.remedy)
        wanted = stated & ~self.kept_clear
        if not self.gang.is_pinned:
            wanted &= self.measured_like(role, targets)
        if names := self._simulation.names(role.feasible & ~fenced & ~wanted):
            message = f"nothing would keep the members of {self.gang.name} off {names[0]}"
            remedy = "" if self._simulation.most_fences else "set steering to fence"
            return self._fail(Code.NOT_ATTRACTED, message, remedy)
        return None

    def _without_a_place(
        self, role: Role, own: Arrivals, peers: list[Arrivals], fenced: Mask
    ) -> Blocker | None:
        """A fenced node of the landing set is for when a served pod has started elsewhere."""
        served, rivals, _ = self._takers
        preferred = own._replace(nodes=own.nodes & ~fenced)
        has_bad_nodes = (role.feasible & ~own.nodes).any()
        usable = preferred if has_bad_nodes else own
        with self._stopped():
            if self._places(usable, peers) < own.many:
                message = f"there is no room for all the members of {self.gang.name}"
                return self._fail(Code.NO_SPOT, message)
            if self._places(usable, [*peers, *served, *rivals]) < own.many:
                taker = next(iter([*rivals, *served])).pod.title
                message = f"while {self.gang.name} is down, {taker} could take room that it needs"
                return self._fail(Code.GANG_STRANDED, message)
        # A member that finds no node waits for one, unless it can take another pod's.
        members = {each.victim.key for each in self.members}
        with self._stopped():
            preempts = not self._suspends and could_preempt(self._scheduler, role.pod, members)
        if not (preempts or (role.feasible & fenced).any()):
            return None
        # Once the last of the served pods has started, no node is kept clear.
        if served and not (has_bad_nodes or preempts):
            first = served[0]._replace(many=served[0].many - 1)
            served = [each for each in (first, *served[1:]) if each.many]
        return self._lure(role, preferred, [*peers, *served, *rivals], fenced)

    def _places(self, own: Arrivals, others: Sequence[Arrivals]) -> int:
        """Kueue puts a pod set that requires a domain into one, or leaves all of it waiting."""
        scheduler = self._scheduler
        if not (key := own.pod.annotations.get(SAME_DOMAIN)):
            return places_left(scheduler, own, others)
        found = domains_by_room(self._placement, slots(scheduler, own), key)
        domains = [own._replace(nodes=own.nodes & n) for room, n in found if room >= own.many]
        if len(domains) > sum(each.many for each in others):  # each pod spoils one at most
            return own.many
        return max((places_left(scheduler, each, others) for each in domains), default=0)

    def _lure(
        self, role: Role, own: Arrivals, others: Sequence[Arrivals], fenced: Mask
    ) -> Blocker | None:
        """Why a member could be drawn to a fenced node, or return before it has a place."""
        scheduler, spoiled, astray, room = self._scheduler, 0, None, 0
        needed = own.many
        if not (self._suspends or role.members[0].overlaps):
            # Each returns only after its old pod has ended, and so has freed a slot where it was.
            needed = sum(not own.nodes[each.source] for each in role.members)
        states = [self._stopped()] if self._suspends else [self._stopped(), self._placement.trial()]
        for state in states:
            with state:
                room = int(slots(scheduler, own).sum())
                spoiled = max(spoiled, room - places_left(scheduler, own, others))
                turns = own._replace(many=own.many + spoiled)
                astray = stray_node(scheduler, turns, fenced) if astray is None else astray
        if astray is not None:
            name = self._placement.nodes[astray].name
            message = f"the scheduler could put a member of {self.gang.name} on {name}"
            return self._fail(Code.NOT_ATTRACTED, message)
        if room - spoiled < needed:
            message = f"a member of {self.gang.name} could return before there is room for it"
            remedy = Code.NO_SPOT.remedy if self._suspends else "set jobs.suspend to true"
            return self._fail(Code.GANG_STRANDED, message, remedy)
        return None

    def _crowding(self, groups: Sequence[Arrivals]) -> Blocker | None:
        """Why the gang's members could leave a later move of the fix without a place."""
        simulation, later = self._simulation, dict[Hashable, Arrivals]()
        for move, each in self._later:
            if not (move.is_of_gang and move.target == move.source):
                nodes = ~simulation.mask(self._fix.clears)
                for ban in bans(GoalMove(each, self._goal), lasting=True):
                    nodes &= ~ban.nodes
                key = each.replacement.spec, nodes.tobytes()
                many = later[key].many + 1 if key in later else 1
                later[key] = Arrivals(each.replacement, nodes, many)
        with self._stopped():
            for own in later.values():
                others = [*groups, *(each for each in later.values() if each is not own)]
                if places_left(self._scheduler, own, others) < own.many:
                    message = f"{self.gang.name} could take the place of {own.pod.title}"
                    return self._fail(Code.NO_SPOT, message)
        return None

    def _fail(self, code: Code, message: str, remedy: str = "") -> Blocker:
        return blocker(code, self.members[0].victim.key, message, remedy)
