"""A snapshot with more nodes, each like one that it has."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from itertools import count, islice

from frozendict import frozendict
from msgspec.structs import replace

from rebalance.controllers.owners import belongs_to_node
from rebalance.model.base import HOSTNAME
from rebalance.model.conventions.well_known import LEAVING_TAINTS, is_startup_taint
from rebalance.model.nodes import Node
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.what_if import WhatIf

_CONDITION_TAINTS = "node.kubernetes.io/"
_NAMES_NODE = re.compile(r"(?i)(host|node)[-_]?(name|id)?$")  # a local CSI driver has its own label


def with_more_nodes(snapshot: Snapshot, counts: Mapping[str, int]) -> Snapshot:
    """`counts` says how many nodes to add like each named one. Each has its DaemonSet pods."""
    by_name = {node.name: node for node in snapshot.nodes}
    nodes, pods, slices = list[Node](), list[Pod](), list(snapshot.resource_slices)
    for like, number in counts.items():
        own_pods = list(_own_pods(snapshot, like))
        published = [each for each in snapshot.resource_slices if each.node == like]
        names = (name for n in count(1) if (name := f"{like}-new-{n}") not in by_name)
        for name in islice(names, number):
            nodes.append(_new_node(by_name[like], name))
            pods += (_started_on(pod, name) for pod in own_pods)
            slices += (each.copied_to(name) for each in published)
    what_if = snapshot.what_if or WhatIf()
    return dataclasses.replace(
        snapshot,
        nodes=tuple(sorted([*snapshot.nodes, *nodes], key=lambda node: node.name)),
        pods=tuple(sorted([*snapshot.pods, *pods], key=lambda pod: (pod.namespace, pod.name))),
        resource_slices=tuple(slices),
        what_if=replace(what_if, added_nodes=(*what_if.added_nodes, *(n.name for n in nodes))),
    )


def as_new(snapshot: Snapshot) -> Snapshot:
    """The same nodes, each as a new one like it would be."""
    return dataclasses.replace(snapshot, nodes=tuple(_new_node(n, n.name) for n in snapshot.nodes))


def _new_node(like: Node, name: str) -> Node:
    """It is healthy and open, whatever has befallen the other. It has pulled no image yet."""
    own_names = {like.name, like.labels.get(HOSTNAME)}
    naming = (key for key, value in like.labels.items() if value in own_names)
    labels = {**like.labels, **dict.fromkeys(filter(_NAMES_NODE.search, naming), name)}
    taints = (
        each
        for each in like.taints
        if not (each.key.startswith(_CONDITION_TAINTS) or is_startup_taint(each.key))
        and each.key not in LEAVING_TAINTS
    )
    devices = {resource: n for resource, n in like.capacity.items() if "/" in resource}
    return Node(
        name=name,
        labels=frozendict(labels),
        annotations=like.annotations,
        allocatable=frozendict({**like.allocatable, **devices}),  # with those that are unhealthy
        capacity=like.capacity,
        taints=tuple(taints),
        created=like.created,
        volume_limits=like.volume_limits,
        csi_drivers=like.csi_drivers,
    )


def _own_pods(snapshot: Snapshot, node: str) -> Iterator[Pod]:
    """One pod of each DaemonSet that runs on the node or waits for it, and its static pods."""
    seen = set()
    for pod in snapshot.pods:
        if not pod.finished and (pod.node or _pinned_to(pod)) == node and belongs_to_node(pod):
            is_daemon = pod.owner and pod.owner.kind == "DaemonSet"
            if (key := (pod.namespace, pod.owner if is_daemon else pod.name)) not in seen:
                seen.add(key)
                yield pod


def _pinned_to(pod: Pod) -> str:
    fields = (each for term in pod.spec.required_nodes or () for each in term.fields)
    return next((each.values[0] for each in fields if each.operator == "In" and each.values), "")


def _started_on(pod: Pod, node: str) -> Pod:
    is_static = pod.node and pod.name.endswith(f"-{pod.node}")
    return Pod(
        namespace=pod.namespace,
        name=pod.name.removesuffix(pod.node) + node if is_static else f"{pod.name}-on-{node}",
        spec=pod.spec,
        node=node,
        labels=pod.labels,
        annotations=pod.annotations,
        owner=pod.owner,
        created=pod.created,
    )
