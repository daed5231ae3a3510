"""`diff`: reads two snapshots, to be compared."""

from pathlib import Path

from rebalance.commands.console import Console
from rebalance.commands.inputs import read_inputs, redacted
from rebalance.commands.places import PolicySource, Source
from rebalance.commands.policies import load_plan, load_policy
from rebalance.commands.same_cluster import require_one_cluster, require_plan_of
from rebalance.results.result import Result


def diff(
    paths: tuple[str, str],
    plan_file: Path | None,
    given: PolicySource,
    console: Console,
    *,
    redact: bool,
) -> Result:
    plan = load_plan(plan_file) if plan_file else None
    policy = load_policy(given, plan.policy if plan else None)
    both = [read_inputs(Source(snapshots=(path,)), policy, console, keep=redact) for path in paths]
    snapshots = [each.snapshot for each in both]
    require_one_cluster(paths, *snapshots)
    if plan_file and plan:
        require_plan_of(plan_file, plan, paths, snapshots)
    before, after = redacted([each.capture for each in both], policy, console) if redact else both
    return Result(before.snapshot, before.policy, plan, after=after.snapshot)
