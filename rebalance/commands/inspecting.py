"""The commands that only read and measure: `check` and `snapshot`."""

import logging
from pathlib import Path

from msgspec.structs import replace

from rebalance.checker.checker import check_plan
from rebalance.commands.console import Console
from rebalance.commands.inputs import load_inputs, read_inputs
from rebalance.commands.places import PolicySource, Source
from rebalance.commands.policies import load_plan, load_policy, require_credentials
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import counted
from rebalance.plan.file import is_edited
from rebalance.plan.plan import Plan
from rebalance.plan.validity import require_cluster
from rebalance.snapshot.saving import save

log = logging.getLogger(__name__)


def check(
    source: Source, given: PolicySource, path: Path, console: Console
) -> tuple[Snapshot, Plan, list[Blocker]]:
    """Returns a blocker for each of the plan's proofs that fails on the source's snapshot."""
    plan = load_plan(path)
    policy = load_policy(given, plan.policy)
    if not source.snapshots:
        require_credentials(path, given, policy, executes=False)
    snapshot = read_inputs(source, policy, console).snapshot
    if snapshot.origin.cluster_id:
        require_cluster(path, plan, snapshot.origin)
    with console.progress("Checking the plan"):
        failures = check_plan(snapshot, replace(plan, policy=policy))
    if is_edited(plan):
        failures.append(blocker(Code.INVALID_PLAN, "plan", "it was edited after it was made"))
    return snapshot, plan, failures


def save_snapshot(source: Source, given: PolicySource, out: Path, console: Console) -> None:
    inputs = load_inputs(source, given, console, keep=True)
    save(inputs.capture, str(out))
    saved = inputs.snapshot
    log.info("saved %s and %s", counted(len(saved.nodes), "node"), counted(len(saved.pods), "pod"))
    if saved.partial:
        log.warning("the snapshot is partial: %s", saved.partial)
