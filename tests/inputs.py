"""The product's readers, reduced to what a test wants of them."""

import json
from dataclasses import replace

from rebalance.files.reading import naming
from rebalance.model.snapshot import Snapshot
from rebalance.policy.reading import load_policy
from rebalance.snapshot.document_loader import DocumentLoader
from rebalance.snapshot.documents import head_of
from rebalance.snapshot.reading import capture_files


def read_policy(path):
    return load_policy(path).policy


def read_files(paths):
    return capture_files(paths).snapshot()


def from_objects(objects, taken_at=None):
    """Takes the objects to be the whole cluster. The time defaults to the latest in them."""
    loader, document = DocumentLoader(keep=False), json.dumps(list(objects)).encode()
    with naming("the objects"):
        loader.take(head_of(document), document)
    capture = loader.capture()
    snapshot = replace(capture, from_dump=False, notes=()).snapshot() if capture else Snapshot()
    return snapshot if taken_at is None else replace(snapshot, taken_at=taken_at)
