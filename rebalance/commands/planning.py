"""The one pipeline: from a snapshot, through what earlier runs stored, to a plan and its options.

`plan`, `run`, `drain`, `explain` and `admit` all use it, so a dry run shows what a run would do.
"""

import dataclasses
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rebalance.commands.console import SILENT, Console
from rebalance.commands.inputs import Inputs, load_inputs
from rebalance.commands.places import PolicySource, Source
from rebalance.demand.new_pods import require_runtimes
from rebalance.execution.folder import RunFolder, new_run_id
from rebalance.execution.state.persisted_state import PersistedState
from rebalance.explanation.options import with_options
from rebalance.explanation.plans import make_plan
from rebalance.explanation.remedies import lacks_room, waiting_subjects
from rebalance.model.snapshot import Snapshot
from rebalance.plan.file import seal
from rebalance.plan.history import History
from rebalance.plan.plan import Move, Plan, Speller
from rebalance.plan.request import Request, ServeRequest
from rebalance.policy.schema import Policy
from rebalance.results.result import Result
from rebalance.simulation.simulation import Simulation

if TYPE_CHECKING:
    from rebalance.cluster.client.api import Api

_MOST_SUBJECTS = 3
_PODS_SEARCHED = 6000  # in the cluster, times the subjects
ASIDE_SECONDS = 10  # for searches that a command was not asked for


@dataclass(frozen=True)
class Searching:
    """How a command looks for its plans."""

    time_limit: float
    console: Console = SILENT
    spell: Speller | None = None  # without one, no options are sought


@dataclass(frozen=True)
class Pipeline:
    snapshot: Snapshot
    policy: Policy
    searching: Searching
    stored: PersistedState = field(default_factory=PersistedState)
    made: tuple[Move, ...] = ()  # these count against the budgets too

    @classmethod
    def start(
        cls,
        snapshot: Snapshot,
        policy: Policy,
        searching: Searching,
        api: "Api | None",
        *,
        dry_run: bool,
    ) -> "Pipeline":
        """A dry run goes on without the stored state if it may not read it, or has no `api`."""
        if api is None:
            return cls(snapshot, policy, searching)
        from rebalance.execution.state.recovery import peek_at_state
        from rebalance.execution.state.state_store import StateStore

        store = StateStore(api, policy.guards)
        stored = peek_at_state(store, snapshot, policy) if dry_run else store.recall()
        return cls(snapshot, stored.policy_for(snapshot, policy), searching, stored)

    @classmethod
    def dry(cls, inputs: Inputs, searching: Searching) -> "Pipeline":
        return cls.start(inputs.snapshot, inputs.policy, searching, inputs.api, dry_run=True)

    @cached_property
    def deadline(self) -> float:
        """All searches for manifests share one time limit, which counts from the first."""
        return time.monotonic() + self.searching.time_limit

    def simulation(self, request: Request) -> Simulation:
        return Simulation(self.snapshot, self.policy, request, self._history(request))

    def plan(self, request: Request) -> Plan:
        require_runtimes(self.snapshot, request.manifests)
        history, seconds = self._history(request), self._seconds_for(request)
        with self.searching.console.progress("Planning"):
            return make_plan(self.snapshot, self.policy, request, history, time_limit=seconds)

    def with_options(self, plan: Plan) -> Plan:
        """If the plan was asked for one thing in vain, adds what overrides would allow."""
        request, searching = plan.request, self.searching
        is_blocked = plan.blockers and not (plan.moves or self.snapshot.partial)
        if not (request.goal and is_blocked and searching.spell):
            return plan
        with searching.console.progress("Looking for options"):
            history, seconds = self._history(request), self._seconds_for(request)
            return with_options(self.snapshot, plan, history, seconds, searching.spell)

    def plans_for(self, subjects: Iterable[str]) -> dict[str, Plan]:
        """For the first few waiting subjects, the plan and options that `explain` would show.

        Each takes several searches, so a larger cluster gets fewer, and the largest gets none.
        """
        most = min(_MOST_SUBJECTS, _PODS_SEARCHED // max(len(self.snapshot.pods), 1))
        deadline = time.monotonic() + min(self.searching.time_limit, ASIDE_SECONDS)
        plans: dict[str, Plan] = {}
        for subject in list(dict.fromkeys(subjects))[: 0 if self.snapshot.partial else most]:
            if (left := deadline - time.monotonic()) > 0:
                searching = dataclasses.replace(self.searching, time_limit=left)
                hurried = dataclasses.replace(self, searching=searching)
                plan = hurried.with_options(hurried.plan(ServeRequest(subject)))
                if plan.moves or plan.options or time.monotonic() < deadline:
                    plans[subject] = plan
        return plans

    def with_cheapest_options(self, plan: Plan) -> Plan:
        """Adds to a plan for the policy's goals what `explain` finds for the pods that it leaves.

        If the plan starts other pods, an option could count on the same room, so none is sought.
        """
        if plan.request.goal or any(fix.serves for fix in plan.fixes):
            return plan
        if not (own := self.plans_for(waiting_subjects(self.snapshot, plan)).values()):
            return plan
        better = {each.subject: each for one in own for each in filter(lacks_room, one.blockers)}
        blockers = (better.get(b.subject, b) if lacks_room(b) else b for b in plan.blockers)
        options = (option for one in own for option in one.options[:1])
        return seal(replace(plan, blockers=tuple(blockers), options=tuple(options)))

    def _seconds_for(self, request: Request) -> float:
        return self.deadline - time.monotonic() if request.manifests else self.searching.time_limit

    def _history(self, request: Request) -> History:
        history = self.stored.history_for(self.snapshot, self.policy, request)
        return dataclasses.replace(history, made=self.made)


def dry_run(
    source: Source,
    policy: PolicySource,
    request: Request,
    searching: Searching,
    save_to: Path | None = None,
) -> Result:
    inputs = load_inputs(source, policy, searching.console, keep=bool(save_to))
    pipeline = Pipeline.dry(inputs, searching)
    plan = pipeline.with_options(pipeline.plan(request.renamed(inputs.renamed)))
    plan = pipeline.with_cheapest_options(plan)
    if save_to:
        RunFolder(save_to, new_run_id()).save_before(inputs.capture, plan)
    return Result(inputs.snapshot, plan.policy, plan)
