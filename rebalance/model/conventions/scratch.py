"""Tells an emptyDir that has scratch files from one that may have data."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from rebalance.model.conventions.well_known import MESH_VOLUMES

_SCRATCH_PATH = re.compile(
    r"/+(?:dev/shm|(?:var/)?(?:tmp|run)|var/log)(?:/.*)?"
    r"|.*[-_./]caches?(?:/.*)?"  # such as /var/cache/nginx, /root/.cache and /model-cache
)


class Mount(NamedTuple):
    path: str
    written_at_start_only: bool  # it is read-only, or an init container's


def is_scratch(volume: str, mounts: Sequence[Mount]) -> bool:
    """Whether an emptyDir has no data. Without any mount nothing is known, so it may have some."""
    return volume in MESH_VOLUMES or (
        bool(mounts) and all(m.written_at_start_only or is_scratch_path(m.path) for m in mounts)
    )


def is_scratch_path(path: str) -> bool:
    return _SCRATCH_PATH.fullmatch(posixpath.normpath(path)) is not None
