"""ImageLocality: prefers nodes that already have a pod's images, if many nodes do."""

from collections import defaultdict
from functools import lru_cache

import numpy as np

from rebalance.placement.arrays import CACHED_ARRAYS, Counts, Positions
from rebalance.placement.placement import Placement
from rebalance.scheduler.attempt import Attempt
from rebalance.scheduler.scores import MAX_SCORE, Score

_LEAST_BYTES = 23 * 1024**2
_MOST_BYTES_EACH = 1000 * 1024**2


class _Images:
    def __init__(self, placement: Placement) -> None:
        self._nodes = placement.nodes
        self.nodes_with: defaultdict[str, list[int]] = defaultdict(list)
        for position, node in enumerate(self._nodes):
            for name in node.images:
                self.nodes_with[name].append(position)
        self.points = lru_cache(CACHED_ARRAYS)(self._points)

    def _points(self, present: tuple[str, ...], images: int) -> Counts:
        total = np.zeros(len(self._nodes), np.int64)
        for name in present:
            positions = self.nodes_with[name]
            size = self._nodes[positions[0]].images[name]
            total[positions] += int(size * (len(positions) / len(self._nodes)))
        most = _MOST_BYTES_EACH * images
        total = total.clip(_LEAST_BYTES, most)
        return MAX_SCORE * (total - _LEAST_BYTES) // (most - _LEAST_BYTES)


def score(attempt: Attempt, found: Positions) -> Score:
    spec, images = attempt.pod.spec, attempt.placement.shared(_Images)
    names = [each.image for each in spec.init_containers + spec.containers]
    # Image volumes add to the sum from 1.36, and to the count that divides it only from 1.37.
    count = len(names) + len(spec.image_volumes) * (attempt.placement.kubernetes >= (1, 37))
    if attempt.placement.kubernetes >= (1, 36):
        names += spec.image_volumes
    tagged = (name if name.rfind(":") > name.rfind("/") else f"{name}:latest" for name in names)
    present = tuple(name for name in tagged if name in images.nodes_with)
    return images.points(present, count)[found] if present and count else None
