"""The configurations that a scheduler may have, where the policy does not describe it."""

from functools import lru_cache

from msgspec.structs import replace

from rebalance.files.yaml_text import parse_yaml
from rebalance.model.conventions import platforms
from rebalance.model.pods import DEFAULT_SCHEDULER
from rebalance.model.snapshot import PublishedScheduler, Snapshot
from rebalance.policy.decoding import PolicyError, decode_section
from rebalance.policy.presets import PresetName, preset
from rebalance.policy.scheduling import SchedulerConfig
from rebalance.policy.schema import Policy

OPENSHIFT_PROFILES: dict[str, PresetName] = {
    "": "default",
    "LowNodeUtilization": "default",
    "HighNodeUtilization": "openshift-high-node-utilization",
    "NoScoring": "openshift-no-scoring",
}
_PACKING: tuple[PresetName, ...] = ("most-allocated", "most-allocated-gpu")
_OF_PLATFORM: dict[str, tuple[PresetName, ...]] = {
    platforms.GKE: ("gke-optimize-utilization", "gke-optimize-utilization-strong"),
    platforms.AKS: ("aks", "default", *_PACKING),
    platforms.OPENSHIFT: ("default", "openshift-high-node-utilization"),
}


def possible_presets(snapshot: Snapshot) -> tuple[PresetName, ...]:
    """The presets that the platform could run, the likeliest first."""
    return _OF_PLATFORM.get(platforms.platform_of(snapshot), ("default", *_PACKING))


def candidate_presets(snapshot: Snapshot, policy: Policy) -> tuple[PresetName, ...]:
    """The presets to prove under; none if the policy or the platform describes the scheduler."""
    if policy.scheduler_candidates or _described(snapshot, policy):
        return policy.scheduler_candidates
    # Without fences, doubt would cost moves, and nothing suggests that this scheduler packs.
    if policy.steering == "none" and not platforms.platform_of(snapshot):
        return ("default",)
    return possible_presets(snapshot)


def configurations(snapshot: Snapshot, policy: Policy) -> list[SchedulerConfig]:
    """The configurations under each of which a move must be proven."""
    presets = [preset(name) for name in candidate_presets(snapshot, policy)]
    return presets or [_described(snapshot, policy) or SchedulerConfig()]


def unreadable_configuration(snapshot: Snapshot, policy: Policy) -> str:
    """Why what the platform publishes is not used, if it would have been."""
    if isinstance(policy.scheduler, str) or policy.describes_scheduler:
        return ""
    found = map(read_published, snapshot.published_schedulers)
    return next((each for each in found if isinstance(each, str)), "")


def _described(snapshot: Snapshot, policy: Policy) -> SchedulerConfig | None:
    if isinstance(policy.scheduler, str):
        return preset(policy.scheduler)
    if policy.describes_scheduler:
        return policy.scheduler
    found = map(read_published, snapshot.published_schedulers)
    return next((each for each in found if isinstance(each, SchedulerConfig)), None)


@lru_cache(8)
def read_published(published: PublishedScheduler) -> SchedulerConfig | str | None:
    """The published configuration, or why we do not understand it. None if it is empty."""
    if published.platform == platforms.OPENSHIFT:
        name = OPENSHIFT_PROFILES.get(published.text)
        return preset(name) if name else f"the profile {published.text} is unknown"
    try:
        documents = [each.value for each in parse_yaml(published.text)]
        config = decode_section(documents[0], SchedulerConfig) if documents else None
    except (ValueError, PolicyError) as error:
        return str(error)
    if config is None or any(p.scheduler_name == DEFAULT_SCHEDULER for p in config.profiles):
        return config
    return replace(config, profiles=(*preset("aks").profiles, *config.profiles))
