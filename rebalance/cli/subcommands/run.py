"""`rebalance run`."""

import logging
import time
from typing import TYPE_CHECKING

import click

from rebalance.cli.executing import RunFlags, execute_and_show, informer_of, run_options
from rebalance.cli.inputs import connect, read_cluster
from rebalance.cli.logs import progress
from rebalance.cli.options import (
    ClusterFlags,
    Output,
    Planning,
    PolicyFlags,
    Source,
    cluster_options,
    examples,
    log_options,
    output_options,
    planning_options,
    policy_options,
)
from rebalance.cli.policies import load_policy
from rebalance.cli.requests import executing_command, may_have_options, request_of
from rebalance.cli.showing import show_plan

if TYPE_CHECKING:
    from rebalance.cluster.client.api import Api
    from rebalance.execution.persisted_state import PersistedState
    from rebalance.model.snapshot import Snapshot
    from rebalance.plan.plan import Plan
    from rebalance.plan.request import PlanRequest
    from rebalance.policy.schema import Policy

log = logging.getLogger(__name__)


@click.command(
    epilog=examples(
        "rebalance run                                  # a dry run",
        "rebalance run --execute -n shop --max-evictions 5",
        "rebalance run --execute --deadline 30m --save-to runs",
    )
)
@click.option("--execute", is_flag=True, help="Really evict. It does not ask.")
@planning_options
@cluster_options
@policy_options
@run_options
@output_options
@log_options
def run(
    execute: bool,
    planning: Planning,
    cluster: ClusterFlags,
    policy_flags: PolicyFlags,
    run_flags: RunFlags,
    output: Output,
) -> None:
    """Snapshot, plan, execute and diff.

    A dry run without --execute. An eviction cannot be undone.
    """
    plan_and_run(planning, cluster, policy_flags, run_flags, output, execute=execute)


def plan_and_run(
    planning: Planning,
    cluster: ClusterFlags,
    policy_flags: PolicyFlags,
    run_flags: RunFlags,
    output: Output,
    *,
    execute: bool,
) -> bool:
    """Whether every node that was to be drained is, or would be, empty."""
    from rebalance.execution.halts import Halted, ended_by_signal, interruptions
    from rebalance.execution.state_store import StateStore
    from rebalance.plan.file import seal, stamped
    from rebalance.plan.plan import Plan
    from rebalance.results.drain import is_drained

    started, source = time.time(), Source(cluster)
    asked = request_of(planning, source)
    policy = run_flags.applied_to(load_policy(policy_flags))
    api = connect(cluster)

    def show(snapshot: "Snapshot", plan: "Plan", request: "PlanRequest") -> bool:
        if may_have_options(plan):
            from rebalance.explanation.options import with_options

            command = executing_command(plan, planning, source, policy_flags, *run_flags.words())
            with progress("Looking for options"):
                plan = with_options(snapshot, plan, request, planning.time_limit, command)
        show_plan(output, snapshot, plan, "add --execute")
        return not plan.blockers

    if not execute:
        return show(*_dry_run(api, policy, asked, planning, run_flags))
    with informer_of(api, policy, run_flags) as informer, interruptions() as interrupted:
        persisted = StateStore(api, policy.guards).recall()
        try:
            with ended_by_signal():
                plan, request = _plan(informer.snapshot(), policy, asked, planning, persisted)
                if _is_refused_drain(informer.snapshot(), plan, request):
                    return show(informer.snapshot(), plan, request)
        except Halted:  # the run then ends at once, with the report that scripts expect
            plan = seal(stamped(Plan(policy=policy), informer.snapshot()))
        execute_and_show(
            api,
            informer,
            plan,
            run_flags,
            output,
            interrupted=interrupted,
            started=started,
            replan_within=planning.time_limit,
        )
        return is_drained(informer.snapshot(), plan.drains)


def _is_refused_drain(snapshot: "Snapshot", plan: "Plan", request: "PlanRequest") -> bool:
    from rebalance.execution.draining import lasting_blockers
    from rebalance.simulation.simulation import Simulation

    if not (plan.drains and plan.blockers):
        return False
    return bool(lasting_blockers(Simulation(snapshot, plan.policy, request), plan))


def _dry_run(
    api: "Api", policy: "Policy", asked: "PlanRequest", planning: Planning, flags: RunFlags
) -> tuple["Snapshot", "Plan", "PlanRequest"]:
    from rebalance.execution.folder import RunFolder
    from rebalance.execution.recovery import peek_at_state
    from rebalance.execution.runner import new_run_id
    from rebalance.execution.state_store import StateStore

    capture = read_cluster(api, policy, keep=bool(flags.save_to)).capture()
    snapshot = capture.snapshot()
    persisted = peek_at_state(StateStore(api, policy.guards), snapshot, policy)
    plan, request = _plan(snapshot, policy, asked, planning, persisted)
    if flags.save_to:
        RunFolder(flags.save_to, new_run_id()).save_before(capture, plan)
    return snapshot, plan, request


def _plan(
    snapshot: "Snapshot",
    policy: "Policy",
    asked: "PlanRequest",
    planning: Planning,
    persisted: "PersistedState",
) -> tuple["Plan", "PlanRequest"]:
    with progress("Planning"):
        from rebalance.solver.planner import make_plan

        policy, request = persisted.applied_to(snapshot, policy, asked)
        return make_plan(snapshot, policy, request, time_limit=planning.time_limit), request
