"""Replaces the names in a capture, so that it can be shared and still gives the same plan.

All text is taken for a name unless a rule here says otherwise, so a field that is added to a wire
type is hidden until someone decides that it may show.
"""

import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import msgspec

from rebalance.model.conventions.platforms import AKS
from rebalance.model.conventions.scratch import is_scratch_path
from rebalance.model.kueue import TOPOLOGY_REQUESTS
from rebalance.model.nodes import FENCE_KEY, Fence
from rebalance.model.snapshot import Origin, PublishedScheduler, Snapshot
from rebalance.model.suspensions import SUSPENSION_RECORD, SuspensionRecord
from rebalance.policy.scheduling import SchedulerConfig
from rebalance.redaction.devices import DeviceRedactor
from rebalance.redaction.policy import rename_scheduler
from rebalance.redaction.pseudonyms import Renaming
from rebalance.scheduler.candidates import read_published
from rebalance.snapshot.builder import SnapshotBuilder
from rebalance.snapshot.capture import Capture
from rebalance.snapshot.completeness import BUILT_IN_NAMESPACES
from rebalance.snapshot.kind import Kind
from rebalance.snapshot.kinds import DEVICE_KINDS

_Rename = Callable[[str], str]

# Fields that the API server limits to words of Kubernetes' own, such as NoSchedule.
_ENUM_FIELDS = {
    *("accessModes", "action", "disruptionMode", "effect", "nodeAffinityPolicy"),
    *("nodeTaintsPolicy", "operator", "phase", "podManagementPolicy", "podReplacementPolicy"),
    *("preemptionPolicy", "protocol", "queueingStrategy", "resize", "restartPolicy"),
    *("scopeName", "scopes", "state", "status", "stopPolicy", "volumeBindingMode"),
    *("unhealthyPodEvictionPolicy", "whenUnsatisfiable", "imagePullPolicy", "allocationMode"),
    *("completionMode", "jobDeploymentStatus"),
}
_PLAIN_FIELDS = {
    *("creationTimestamp", "deletionTimestamp", "lastHeartbeatTime", "lastTransitionTime"),
    *("requeueAt", "startTime", "borrowingLimit", "lendingLimit", "nominalQuota", "total"),
    *("maxSurge", "maxUnavailable", "minAvailable", "finishedAt", "renewTime"),
}
_KEY_FIELDS = {
    *("key", "levels", "matchLabelKeys", "mismatchLabelKeys", "topologyKey"),
    *("nodeLabel", "required", "preferred"),
}
_IMAGE_FIELDS = {"image", "names", "reference"}
_LABEL_MAPS = {
    "annotations",
    "labels",
    "matchLabels",
    "nodeLabels",
    "nodeSelector",
    "clusterSelector",
}
_AMOUNT_MAPS = {
    *("allocatable", "allocatedResources", "capacity", "default", "defaultRequest", "hard"),
    *("limits", "max", "maxLimitRequestRatio", "min", "overhead", "podFixed", "requests"),
    *("usage", "used", "counters", "consumedCapacity"),
}
_SELECTOR_FIELDS = {"matchLabels", "matchExpressions"}
_DEFAULTED = re.compile(r"(?P<resource>[^\s,]+/[^\s,]+)|(?<=container )[^\s;]+")
_API_VERSION = re.compile(r"v[0-9]+(?:(?:alpha|beta)[0-9]+)?")
_WORDS_READ = ("exceeded quota", "topology")  # all that rules look for in a message


def redact(captures: Sequence[Capture], key: bytes | None = None) -> tuple[list[Capture], Renaming]:
    """Renames captures made with keep=True, all alike. Without a key, a random one is used."""
    survey = _Survey()
    surveyor = _Redactor(survey, DeviceRedactor(Snapshot(), survey))
    for capture in captures:
        for kind, each in _objects(capture):
            surveyor.object(kind, each)
            owners = each["metadata"].get("ownerReferences", ())
            if any(owner["kind"] == "StatefulSet" for owner in owners):
                survey.numbered.add(each["metadata"]["name"])
    renaming = Renaming(
        key or secrets.token_bytes(32),
        survey.names,
        numbered=survey.numbered,
        compared=surveyor.compared,
    )
    return [_renamed(capture, renaming) for capture in captures], renaming


def _objects(capture: Capture) -> Iterator[tuple[Kind, dict[str, Any]]]:
    for kind in capture.builder.listed:
        for trimmed in capture.builder.trimmed(kind):
            yield kind, msgspec.json.decode(trimmed)


def _renamed(capture: Capture, renaming: Renaming) -> Capture:
    devices = DeviceRedactor(capture.snapshot(), renaming)
    builder, redactor = SnapshotBuilder(keep=True), _Redactor(renaming, devices)
    builder.shared.own_pod = renaming.opaque(capture.builder.shared.own_pod)
    for kind in capture.builder.listed:
        builder.mark_listed(kind)
    left_out = _idle_namespaces(capture)
    for kind, each in _objects(capture):
        if kind.kind == "ResourceSlice":
            devices.hide_attributes(each)
        if not (kind.kind == "Namespace" and each["metadata"]["name"] in left_out):
            builder.add(kind, msgspec.json.encode(redactor.object(kind, each)))
    real = capture.origin
    hidden = map(renaming.opaque, (real.cluster_id, real.context, real.server))
    return replace(capture, builder=builder, origin=Origin(*hidden, version=_release(real.version)))  # type: ignore[misc]


def _idle_namespaces(capture: Capture) -> set[str]:
    """The empty built-in namespaces, which under a pseudonym would make a dump look partial."""
    if not (capture.from_dump and capture.snapshot().doubt):
        return set()
    return BUILT_IN_NAMESPACES - capture.builder.inhabited() - {"kube-system"}


def _release(version: str) -> str:
    """The version without its suffix, which whoever built it chose."""
    return "".join(re.findall(r"\Av?[0-9]+(?:\.[0-9]+)*", version))


class _Survey(Renaming):
    """Stands in for the renaming in a first pass, to learn which names there are."""

    def __init__(self) -> None:
        super().__init__(b"")
        self.names: set[str] = set()
        self.numbered: set[str] = set()

    def name(self, text: str) -> str:
        self.names.add(text)
        return text

    def label(self, key: str) -> str:
        self.names.add(key)
        return ""  # as if none were well known, so that every value is seen

    def opaque(self, text: str) -> str:
        return text


class _Redactor:
    def __init__(self, renaming: Renaming, devices: DeviceRedactor) -> None:
        self.compared: set[str] = set()  # the labels that Gt or Lt is applied to
        self._renaming = renaming
        self._name, self._label = cache(renaming.name), cache(renaming.label)
        self._value, self._resource = cache(self._label_value), cache(renaming.resource)
        self._texts: dict[str, _Rename] = {
            **dict.fromkeys(_ENUM_FIELDS, self._enum),
            **dict.fromkeys(("kind", "type", "reason"), cache(renaming.word)),
            "kubeletVersion": _release,
            "containerRuntimeVersion": lambda text: "runtime://" if "://" in text else "",
            **dict.fromkeys(_PLAIN_FIELDS, str),
            **dict.fromkeys(_KEY_FIELDS, self._label),
            **dict.fromkeys(_IMAGE_FIELDS, cache(renaming.image)),
            "apiVersion": self._api_version,
            "message": self._message,
            "mountPath": lambda path: "/tmp" if is_scratch_path(path) else "/data",
            "rawConfig": self._scheduler_config,
            "expression": devices.expression,
            **dict.fromkeys(("matchAttribute", "distinctAttribute"), devices.attribute),
            "extendedResourceName": self._resource,
            "request": self._request,
            "requests": self._request,
            "uid": renaming.opaque,
        }

    def object(self, kind: Kind, value: dict[str, Any]) -> Any:
        amount_name = self._capacity if kind in DEVICE_KINDS else self._resource
        redacted = self._fields(value, "", amount_name)
        if kind.namespace and value["metadata"]["namespace"] == kind.namespace:
            redacted["metadata"]["namespace"] = kind.namespace
        return redacted

    def _redacted(self, value: Any, field: str, amount_name: _Rename) -> Any:
        """`amount_name` renames the keys of amounts: resources, or a device's capacities."""
        if isinstance(value, str):
            return self._texts.get(field, self._name)(value)
        if isinstance(value, list):
            return [self._redacted(each, field, amount_name) for each in value]
        if not isinstance(value, dict) or field == "attributes":  # those are hidden already
            return value
        if not value.keys().isdisjoint(("exactly", "firstAvailable")) and field == "requests":
            return self._fields(value, field, amount_name)
        if field == "capacity" and value.keys() == {"requests"}:
            return self._fields(value, field, amount_name)
        if field in _LABEL_MAPS or (field == "selector" and _SELECTOR_FIELDS.isdisjoint(value)):
            return {self._label(key): self._value(key, each) for key, each in value.items()}
        if field in _AMOUNT_MAPS and value.keys().isdisjoint(("podFixed", "type")):
            return {amount_name(name): amount for name, amount in value.items()}
        if field == "flavors" and "name" not in value:
            return {self._resource(name): self._name(each) for name, each in value.items()}
        return self._fields(value, field, amount_name)

    def _fields(self, fields: dict[str, Any], within: str, amount_name: _Rename) -> dict[str, Any]:
        redacted = {name: self._redacted(each, name, amount_name) for name, each in fields.items()}
        if within == "resources" and "name" in fields:
            redacted["name"] = self._resource(fields["name"])
        key = fields.get("key", "")
        if fields.get("operator") in ("Gt", "Lt"):
            self.compared.add(key)
        if key and "value" in fields:
            redacted["value"] = self._value(key, fields["value"])
        if key and "values" in fields:
            redacted["values"] = [self._value(key, each) for each in fields["values"]]
        return redacted

    def _label_value(self, key: str, text: str) -> str:
        if key == FENCE_KEY:
            return str(Fence.parse(text))
        if key == SUSPENSION_RECORD:
            return str(SuspensionRecord.parse(text) or "")
        if key == "kubernetes.io/limit-ranger":
            return _DEFAULTED.sub(
                lambda word: (self._resource if word["resource"] else self._name)(word[0]), text
            )
        if key == "scheduler.alpha.kubernetes.io/node-selector":
            pairs = [each.strip().partition("=") for each in text.split(",")]
            return ",".join(self._label(k) + sign + self._value(k, v) for k, sign, v in pairs)
        return self._label(text) if key in TOPOLOGY_REQUESTS else self._renaming.value(key, text)

    def _scheduler_config(self, text: str) -> str:
        config = read_published(PublishedScheduler(AKS, text))
        if not isinstance(config, SchedulerConfig):
            return self._renaming.opaque(text) if config else ""
        return msgspec.json.encode(rename_scheduler(config, self._renaming)).decode()

    def _capacity(self, text: str) -> str:
        """The name of a device's capacity, which may start with its driver's name."""
        driver, slash, name = text.rpartition("/")
        return (driver and self._name(driver)) + slash + self._resource(name)

    def _request(self, text: str) -> str:
        """The name of a device request: request, or request/choice."""
        return "/".join(map(self._name, text.split("/")))

    def _enum(self, text: str) -> str:
        return text if re.fullmatch("[A-Z][A-Za-z]*(?:-[0-9]+[KMG]i)?", text) else self._name(text)

    def _api_version(self, text: str) -> str:
        group, slash, version = text.rpartition("/")
        return self._renaming.domain(group) + slash + "".join(_API_VERSION.findall(version)[:1])

    @staticmethod
    def _message(text: str) -> str:
        return " ".join([*(each for each in _WORDS_READ if each in text), "(redacted)"])
