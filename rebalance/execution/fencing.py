"""The fences that one run holds."""

import logging
import math
import time
from collections.abc import Collection

from rebalance.cluster import fences
from rebalance.cluster.api import Api
from rebalance.execution.cluster_cache import ClusterCache
from rebalance.execution.journal import Journal
from rebalance.execution.waiting import RunWaiter
from rebalance.model.errors import ClusterError
from rebalance.model.wording import counted

log = logging.getLogger(__name__)

_ECHO_SECONDS = 10
_MARGIN_SECONDS = 600


class Fencing:
    def __init__(
        self,
        api: Api,
        cache: ClusterCache,
        waiter: RunWaiter,
        journal: Journal,
        ready_timeout: float,
    ) -> None:
        self._api, self._cache, self._waiter, self._journal = api, cache, waiter, journal
        # A fence is renewed at half of this, so it outlasts the move that it is held for.
        self._lifetime = 2 * (ready_timeout + _MARGIN_SECONDS)
        self._placed: dict[str, float] = {}  # noted before the request, whose reply may be lost

    @property
    def held(self) -> frozenset[str]:
        return frozenset(self._cache.fenced)

    def lift_leftovers(self) -> int:
        """Whatever their expiry: the Lease is ours, so no live run holds them."""
        nodes = sorted(self.held)
        if nodes:
            message = f"lifting {counted(len(nodes), 'fence')} that an earlier run left"
            self._journal.note("lift", message, logging.WARNING, nodes=nodes)
            fences.lift(self._api, nodes)
            self._waiter.linger(lambda: not self.held, _ECHO_SECONDS)
        return len(nodes)

    def hold(self, wanted: Collection[str]) -> bool:
        """Makes the cluster's fences these, and returns whether the watch then showed them.

        The scheduler watches nodes as we do, so that is the best sign that it knows of them.
        """
        now, fenced = time.time(), self._cache.fenced
        new = sorted(n for n in wanted if fenced.get(n, 0) < now + self._lifetime / 2)
        if new:
            expires = math.ceil(now + self._lifetime)
            message = f"fencing {counted(len(new), 'node')}"
            self._journal.write("fence", message, logging.DEBUG, nodes=new, expires=expires)
            self._placed |= dict.fromkeys(new, expires)
            fences.fence(self._api, new, expires)
        self._lift(self.held - set(wanted))
        return self._waiter.wait(lambda: self.held == set(wanted), _ECHO_SECONDS)

    def keep_only(self, listed: Collection[str]) -> None:
        self.hold(self.held.intersection(listed))

    def release(self) -> tuple[str, ...]:
        """Lifts ours, and returns the nodes on which that may have failed."""
        # A run that took the Lease from us may have put its own fence in the place of ours.
        fenced = self._cache.fenced
        ours = [node for node, expires in self._placed.items() if fenced.get(node, 0) <= expires]
        try:
            self._lift(ours)
        except ClusterError as error:
            log.error("fences are left; lift them with `rebalance release`: %s", error)
            return tuple(sorted(ours))
        return ()

    def _lift(self, nodes: Collection[str]) -> None:
        if nodes:
            message = f"lifting {counted(len(nodes), 'fence')}"
            self._journal.note("lift", message, logging.DEBUG, nodes=sorted(nodes))
            fences.lift(self._api, nodes)
            for node in nodes:
                self._placed.pop(node, None)
