"""The schedulers that have a name: the stock one, those that pack, and those of the platforms."""

from functools import cache
from typing import Any, Literal

from rebalance.model.base import HOSTNAME, ZONE
from rebalance.model.conventions.platforms import GKE_SCHEDULER
from rebalance.policy.decoding import decode_section
from rebalance.policy.scheduling import SchedulerConfig

PresetName = Literal[
    "default",
    "most-allocated",
    "most-allocated-gpu",
    "aks",
    "gke-optimize-utilization",
    "gke-optimize-utilization-strong",
    "openshift-high-node-utilization",
    "openshift-no-scoring",
]


def _packing(**weights: int) -> dict[str, Any]:
    resources = [{"name": name, "weight": weight} for name, weight in weights.items()]
    strategy = {"type": "MostAllocated", "resources": resources}
    return {"pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}}]}


_STRONG_PACKING = _packing() | {
    "plugins": {
        "score": {
            "enabled": [{"name": "NodeResourcesFit", "weight": 5}],
            "disabled": [{"name": "NodeResourcesBalancedAllocation"}],
        }
    }
}
_AKS_SPREAD = {
    "defaultingType": "List",
    "defaultConstraints": [
        {"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": "ScheduleAnyway"}
        for key, skew in ((HOSTNAME, 3), (ZONE, 1))
    ],
}
_PROFILES: dict[PresetName, dict[str, Any]] = {
    "default": {},
    "most-allocated": _packing(),
    "most-allocated-gpu": _packing(cpu=1, memory=1, **{"nvidia.com/gpu": 10}),
    "aks": {"pluginConfig": [{"name": "PodTopologySpread", "args": _AKS_SPREAD}]},
    # GKE does not publish its weights, so these two stand for the range.
    "gke-optimize-utilization": _packing() | {"schedulerName": GKE_SCHEDULER},
    "gke-optimize-utilization-strong": _STRONG_PACKING | {"schedulerName": GKE_SCHEDULER},
    "openshift-high-node-utilization": _STRONG_PACKING,
    "openshift-no-scoring": {"plugins": {"score": {"disabled": [{"name": "*"}]}}},
}


@cache
def preset(name: PresetName) -> SchedulerConfig:
    return decode_section({"profiles": [_PROFILES[name]]}, SchedulerConfig)
