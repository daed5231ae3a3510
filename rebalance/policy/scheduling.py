"""The policy's `scheduler` key: the body of a KubeSchedulerConfiguration."""

from typing import Any

from rebalance.policy.values import Section


class SchedulerConfig(Section, frozen=True):
    profiles: tuple[dict[str, Any], ...] = ()
    percentage_of_nodes_to_score: int = 0
