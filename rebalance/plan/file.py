"""A plan as a file: its identity, its hash, and reading it back."""

import hashlib
import json
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from rebalance.cli.flags import Flag
from rebalance.files.reading import naming, read_text
from rebalance.files.writing import write_atomically
from rebalance.model.blockers import Blocker, BlockerRecord
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.selector_syntax import parse_narrowing_selector
from rebalance.model.values.wording import timestamp
from rebalance.plan.plan import Plan
from rebalance.policy.migration import decode_policy
from rebalance.policy.writing import encode_value
from rebalance.snapshot.manifests import from_document

_LARGEST_FILE = 512 * 1024**2


class _WrittenPlan(Plan, frozen=True, kw_only=True):
    policy: Any = None  # it has a reader of its own


def stamped(plan: Plan, snapshot: Snapshot) -> Plan:
    """The plan, marked with its cluster and the time after which `apply` refuses it."""
    return replace(
        plan,
        cluster_id=snapshot.origin.cluster_id,
        context=snapshot.origin.context,
        server=snapshot.origin.server,
        snapshot_time=timestamp(snapshot.taken_at),
        expires=timestamp(snapshot.taken_at + plan.policy.guards.plan_lifetime),
        what_if=snapshot.what_if,
    )


def seal(plan: Plan) -> Plan:
    """The plan with a hash, to show an edit by mistake. `apply` still proves every fix again."""
    return replace(plan, hash=_digest(plan_to_data(plan)))


def is_edited(plan: Plan) -> bool:
    return seal(plan).hash != plan.hash


def plan_to_data(plan: Plan) -> dict[str, Any]:
    data: dict[str, Any] = msgspec.to_builtins(plan, enc_hook=encode_value)
    return data


def write_plan(path: Path, plan: Plan) -> None:
    text = msgspec.json.format(msgspec.json.encode(plan_to_data(plan)), indent=2)
    write_atomically(path, text + b"\n")


def read_plan(path: str | Path) -> Plan:
    with naming(path):
        if not (text := read_text(path, _LARGEST_FILE)).strip():
            raise ValueError("it is empty; did the command that wrote it fail?")
        data = msgspec.json.decode(text)
        if not isinstance(data, dict) or data.get("kind") != "Plan":
            raise ValueError(f"not a plan; make one with `rebalance plan {Flag.OUT} FILE`")
        if data.get("apiVersion") != "rebalance/v1":
            raise ValueError("this rebalance cannot read a plan of that apiVersion")
        written = msgspec.convert(data, _WrittenPlan, dec_hook=_stored_blocker)
        policy = decode_policy(written.policy, "policy")
        try:
            for manifest in written.manifests:
                from_document(manifest)
        except ValueError as error:
            raise ValueError(f"manifests: {error}") from error
        try:
            for selector in written.leave:
                parse_narrowing_selector(selector)
        except ValueError as error:
            raise ValueError(f"leave: {error}") from error
    if not (policy.describes_scheduler or "schedulerCandidates" in (written.policy or ())):
        policy = replace(policy, scheduler_candidates=("default",))  # as 0.1.0 proved its plans
    plan = Plan(**msgspec.structs.asdict(replace(written, policy=policy)))
    # Judged as it was written, so that fields added since do not make an older plan look edited.
    return seal(plan) if _digest(data) == plan.hash else plan


def _stored_blocker(_: type, data: Any) -> Blocker:
    return Blocker(*msgspec.structs.astuple(msgspec.convert(data, BlockerRecord)))


def _digest(data: dict[str, Any]) -> str:
    canonical = json.dumps(data | {"hash": ""}, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()
