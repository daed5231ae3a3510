"""Reads the file that `-f` names: its workloads, and the objects that their pods depend on."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec

from rebalance.files.nulls import without_nulls
from rebalance.files.reading import MEBIBYTE, FilePath, naming, read_utf8
from rebalance.model.training import TrainingRuntimes
from rebalance.snapshot.documents import documents, head_of
from rebalance.snapshot.submitted.app_wrapper import wrapped
from rebalance.snapshot.submitted.built_in import Replicated, ReplicatedSpec, replicated
from rebalance.snapshot.submitted.kinds import REPLICATED, Reader, find_reader, misspelt_kind
from rebalance.snapshot.submitted.own_objects import own_kind, trimmed
from rebalance.snapshot.submitted.pod_sets import Names, PodSet, Submitted
from rebalance.snapshot.submitted.train_job import TrainJob, TrainJobSpec, as_patched, train_job
from rebalance.snapshot.submitted.training_runtimes import GROUP as TRAINER
from rebalance.snapshot.submitted.validation import MOST_PODS, validated
from rebalance.snapshot.submitted.without_pods import makes_no_pods, names_image
from rebalance.snapshot.wire.base import api_group

MOST_BYTES = 64 * MEBIBYTE


class Manifest(NamedTuple):
    """One object of the file."""

    namespace: str
    name: str
    kind: str
    document: dict[str, Any]  # with only the fields that are read, for a plan to keep
    pod_sets: tuple[PodSet, ...] = ()
    train_job: TrainJobSpec | None = None  # its pod sets are in a runtime
    file: FilePath = "the plan"

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def makes_pods(self) -> bool:
        return bool(self.pod_sets or self.train_job)

    def pod_sets_with(self, runtimes: TrainingRuntimes) -> tuple[PodSet, ...]:
        """Raises InputError for a TrainJob whose runtime is missing or does not suit it."""
        if self.train_job is None:
            return self.pod_sets
        with naming(self.file), _within(self.kind, self.name):
            return validated(train_job(self.train_job, self.namespace, self.name, runtimes))


class _Stored(Submitted):
    """A workload as a plan keeps it."""

    kind: str = ""
    pod_sets: tuple[PodSet, ...] = ()
    train_job: TrainJobSpec | None = None
    spec: ReplicatedSpec | None = None  # in place of those two, in a plan of 0.2.0 or earlier


def read_manifests(path: FilePath) -> list[Manifest]:
    """The file's workloads, of which there must be one, and the other objects that count."""
    found: dict[tuple[str, str, str], Manifest] = {}  # as with `kubectl apply`, the last one counts
    generated = Counter[str]()
    with naming(path):
        for _, document in documents(read_utf8(path, MOST_BYTES)):
            for each in _objects(without_nulls(msgspec.json.decode(document))):
                if manifest := _manifest(each, generated):
                    found[manifest.kind, manifest.namespace, manifest.name] = manifest
        if not any(each.makes_pods for each in found.values()):
            raise ValueError("it has no Pod, and no workload that makes pods")
        pods = sum(each.count for manifest in found.values() for each in manifest.pod_sets)
        if pods > MOST_PODS:
            raise ValueError(f"its {pods:,} pods are more than fit in any cluster")
    return [each._replace(file=path) for each in found.values()]


def from_document(document: dict[str, Any]) -> Manifest:
    """The manifest whose `document` a plan has stored. Raises ValueError."""
    if kind := own_kind(document):
        names = (kept := trimmed(kind, document))["metadata"]
        return Manifest(names.get("namespace", ""), names["name"], kind.kind, kept)
    return _workload(msgspec.convert(document, _Stored))


def _objects(document: Any) -> Iterator[dict[str, Any]]:
    """The object itself, or those in a list or an AppWrapper."""
    head = head_of(msgspec.json.encode(document))
    if isinstance(document, list):
        inside = document
    elif isinstance(head.items, list) and (head.kind or "List").endswith("List"):
        kind = (head.kind or "").removesuffix("List")
        typed = {"apiVersion": head.api_version or "", "kind": kind} if kind else {}
        inside = [typed | each if isinstance(each, dict) else each for each in document["items"]]
    elif head.kind == "AppWrapper":
        with _within(head.kind, msgspec.convert(document, Submitted).metadata.name):
            inside = wrapped(document)
    elif not head.kind:
        raise ValueError(f"an object has no `kind`: its keys are {', '.join(document):.80}")
    else:
        inside = []
        if not head.kind.endswith("List") or "spec" in document:  # or else it is an empty list
            yield document
    for each in inside:
        yield from _objects(each)


def _manifest(document: dict[str, Any], generated: Counter[str]) -> Manifest | None:
    """`generated` counts the uses of each `generateName`, since each makes another object."""
    kind, group = document["kind"], api_group(document.get("apiVersion", ""))
    if own_kind(document):
        return from_document(document)
    reader = find_reader(kind, group)
    is_train_job = kind == "TrainJob" and group in ("", TRAINER)
    if not (reader or is_train_job) and makes_no_pods(kind, group, document):
        return None
    with _within(kind, ""):
        written = msgspec.convert(document, Submitted).metadata
    if not (name := written.name):
        name = written.generate_name.rstrip("-") or kind.lower()
        generated[name] += 1
        name += f"-{generated[name]}" if generated[name] > 1 else ""
    stored = _Stored(Names(name, namespace=written.namespace or "default"), kind)
    with _within(kind, name):
        if is_train_job:
            stored.train_job = as_patched(msgspec.convert(document, TrainJob).spec)
        else:
            wire, pod_sets = reader or _reader_by_shape(document)
            stored.pod_sets = tuple(pod_sets(msgspec.convert(document, wire), name))
        return _workload(stored)


def _reader_by_shape(document: dict[str, Any]) -> Reader:
    """An unknown kind is understood if it has replicas of one pod template, and no other pods."""
    if meant := misspelt_kind(document["kind"]):
        raise ValueError(f"there is no such kind; did you mean {meant}?")
    spec = document.get("spec")
    if isinstance(spec, dict) and "replicas" in spec:
        others = {key: value for key, value in spec.items() if key != "template"}
        if names_image(spec.get("template")) and not names_image(others):
            return REPLICATED
    raise ValueError(
        "this kind may make pods, and they cannot be read; "
        "describe them as a Job or a Deployment, or take it out of the file"
    )


def _workload(stored: _Stored) -> Manifest:
    names = stored.metadata
    if stored.spec:
        stored.pod_sets = tuple(replicated(Replicated(spec=stored.spec), names.name))
    pod_sets = () if stored.train_job else validated(stored.pod_sets)
    document = msgspec.to_builtins(_Stored(names, stored.kind, pod_sets, stored.train_job))
    return Manifest(names.namespace, names.name, stored.kind, document, pod_sets, stored.train_job)


@contextmanager
def _within(kind: str, name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{f'{kind} {name}'.strip():.200}: {error}") from error
