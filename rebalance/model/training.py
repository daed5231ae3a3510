"""Kubeflow Trainer's runtimes, from which a TrainJob takes its pods."""

from collections.abc import Mapping
from typing import TypeAlias

from rebalance.model.base import Namespaced


class TrainingRuntime(Namespaced, frozen=True):
    """A TrainingRuntime, or with no namespace a ClusterTrainingRuntime."""

    spec: bytes  # as JSON, since a TrainJob patches it before it is read


TrainingRuntimes: TypeAlias = Mapping[str, TrainingRuntime]
