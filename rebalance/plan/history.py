"""What earlier runs, and this run so far, leave for the next plan to respect."""

from collections.abc import Mapping
from dataclasses import dataclass

from frozendict import frozendict

from rebalance.model.workloads import WorkloadId
from rebalance.plan.plan import Move
from rebalance.plan.strategy import Strategy


@dataclass(frozen=True, kw_only=True)
class History:
    cooling: Mapping[WorkloadId, float] = frozendict()  # when each workload's cooldown ends
    left_today: int | None = None  # evictions of budgets.perDay, which no override raises
    refilled_slots: int = 0  # of the slots that recent runs made, if most went to small pods
    made: tuple[Move, ...] = ()  # earlier in the run; they count against the budgets
    # By strategy and namespace, why the run may not use the one in the other.
    denied: Mapping[tuple[Strategy, str], str] = frozendict()
    unfenceable: frozenset[str] = frozenset()  # nodes on which a fence is refused
    own_victims: frozenset[str] = frozenset()  # UIDs; the run knows whom their room is for
    untouchable: frozenset[str] = frozenset()  # UIDs of its replacements and other fixes' victims


NO_HISTORY = History()
