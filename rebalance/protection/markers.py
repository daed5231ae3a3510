"""The labels and annotations by which pods, namespaces and nodes opt out, in any tool's words."""

from collections.abc import Callable

from rebalance.model.base import Labels
from rebalance.model.pods import Pod
from rebalance.model.values.durations import parse_duration

EVICT = "rebalance/evict"

_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DISPOSABLE_VOLUMES = f"{_SAFE_TO_EVICT}-local-volumes"
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_COOLDOWN = "volcano.sh/cooldown-time"


def _any_value(_value: str) -> bool:
    return True


def _one_of(*values: str) -> Callable[[str], bool]:
    return lambda value: value.strip().lower() in values


_OPT_OUTS = {
    # Whoever writes anything but "true" here, say "no", does not mean to consent.
    EVICT: lambda value: not _one_of("true")(value),
    "descheduler.alpha.kubernetes.io/prefer-no-eviction": _any_value,
    "descheduler.alpha.kubernetes.io/evict": _one_of("false"),
    "descheduler.alpha.kubernetes.io/request-evict-only": _any_value,
    "descheduler.alpha.kubernetes.io/eviction-in-progress": _any_value,
    "kubevirt.io": _one_of("virt-launcher"),
    _SAFE_TO_EVICT: _one_of("false", "on-completion"),
    "cluster-autoscaler.kubernetes.io/scale-down-disabled": _one_of("true"),
    _DO_NOT_DISRUPT: _one_of("true"),
    "scheduling.koordinator.sh/eviction-cost": _one_of("2147483647"),
    "scheduling.koordinator.sh/soft-eviction": _any_value,
    "scheduling.koordinator.sh/disable-preemptible": _one_of("true"),
    "quota.scheduling.koordinator.sh/preemptible": _one_of("false"),
    "kai.scheduler/preemptibility": _one_of("non-preemptible"),
    "volcano.sh/preemptable": _one_of("false"),
}


KEYS = frozenset({*_OPT_OUTS, _COOLDOWN, DISPOSABLE_VOLUMES})


def opt_out(labels: Labels, annotations: Labels) -> str:
    """The marker by which an object opts out, as `key: value`; empty if it has none."""
    for marks in (annotations, labels):
        for key, value in marks.items():
            if key in _OPT_OUTS and _OPT_OUTS[key](value):
                return f'{key}: "{value}"'
    return ""


def timed_opt_out(pod: Pod, now: float) -> str:
    """As `opt_out`, for the markers that protect a pod only while it is young."""
    for key, since in ((_DO_NOT_DISRUPT, pod.started), (_COOLDOWN, pod.ready_at)):
        if value := _mark(pod, key):
            try:
                lasts = parse_duration(value)
            except ValueError:
                continue  # as its own project ignores it
            if now < (now if since is None else since) + lasts:
                return f'{key}: "{value}"'
    return ""


def opts_in(pod: Pod) -> bool:
    said = {pod.annotations.get(EVICT), pod.labels.get(EVICT)} - {None}
    return bool(said) and not any(_OPT_OUTS[EVICT](value or "") for value in said)


def is_disposable(pod: Pod, volume: str) -> bool:
    """Whether the pod declares that it can lose what is in the volume."""
    listed = _mark(pod, DISPOSABLE_VOLUMES).split(",")
    return _mark(pod, _SAFE_TO_EVICT) == "true" or volume in map(str.strip, listed)


def _mark(pod: Pod, key: str) -> str:
    return pod.annotations.get(key) or pod.labels.get(key, "")
