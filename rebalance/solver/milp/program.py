"""A mixed-integer program with three objectives in turn: most gain, least loss, least cost."""

import importlib
import math
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rebalance.placement.cutoff import check_cutoff
from rebalance.solver.milp.highs import call_highs

Terms: TypeAlias = Iterable[tuple[int, float]]
"""Variables with their coefficients."""

# Branch-and-bound nodes, not seconds, so that a slow machine makes the same plan as a fast one.
_NODE_LIMIT = 400
LARGE_MODEL = 300  # variables
_COST_GAP = 1e-4
_WHOLE_UNIT_GAP = 0.4
_ROUNDING = 1e-6


def load_solver() -> None:
    """Imports scipy ahead of its first use."""
    importlib.import_module("scipy.optimize")


class Solution(NamedTuple):
    values: list[int]
    gain: int
    timed_out: bool = False  # it is the best that was found by then


class _Minimum(NamedTuple):
    values: NDArray[np.float64]
    lower_bound: float
    timed_out: bool


class Program:
    def __init__(self, *, proves_ties: bool = True) -> None:
        self._proves_ties = proves_ties  # however large it is
        self.last_resorts: list[int] = []  # variables to be used only if nothing as cheap will do
        self._uppers: list[float] = []
        self._gains: list[float] = []
        self._losses: list[float] = []
        self._costs: list[float] = []
        self._entries: list[tuple[int, int, float]] = []
        self._limits: list[tuple[float, float]] = []

    def variable(self, upper: float, *, gain: float = 0, loss: int = 0, cost: float = 0) -> int:
        """Adds an integer from 0 to `upper`. Its gain must be an integer too."""
        self._uppers.append(upper)
        self._gains.append(gain)
        self._losses.append(loss)
        self._costs.append(cost)
        return len(self._uppers) - 1

    def limit_loss(self, most: float) -> None:
        if most < math.inf:
            self.require(enumerate(self._losses), most=most)

    def require(self, terms: Terms, *, least: float = -math.inf, most: float = math.inf) -> None:
        check_cutoff()
        row: defaultdict[int, float] = defaultdict(float)
        for variable, coefficient in terms:
            row[variable] += coefficient
        # Bytes and GPUs differ by eleven orders of magnitude, and HiGHS's tolerances are absolute.
        if scale := max(map(abs, row.values()), default=0):
            self._entries += [(len(self._limits), i, c / scale) for i, c in row.items() if c]
            self._limits.append((least / scale, most / scale))

    def solve(self, deadline: float, to_beat: int = 0) -> Solution | None:
        """Returns None if time ran out, and all zeros unless the gain is above `to_beat`."""
        gains, costs = np.array(self._gains), np.array(self._costs)
        if not gains.any():
            return Solution([0] * len(gains), 0)
        richest = self._most_gain(deadline)
        if richest is None:
            return None
        gain = round(float(gains @ richest.values))
        if gain <= to_beat:
            return Solution([0] * len(gains), 0, richest.timed_out)
        self.require(enumerate(self._gains), least=gain - 0.5)
        if (losses := np.array(self._losses)).any():
            gentlest = (
                self._minimise(losses, _COST_GAP, deadline) if losses @ richest.values else richest
            )
            if gentlest is None:
                return None
            self._keep_loss(float(losses @ gentlest.values))
            richest = gentlest._replace(timed_out=richest.timed_out or gentlest.timed_out)
        cheapest = self._least_cost(costs, float(costs @ richest.values), deadline)
        # The first answer may evict pods for nothing, so it is no use without the second.
        if cheapest is None:
            return None
        timed_out = richest.timed_out or cheapest.timed_out
        return Solution(cheapest.values.astype(int).tolist(), gain, timed_out)

    def _keep_loss(self, least: float) -> None:
        """Bars what alone loses more, or a day's work would hide minutes in the row's tolerance."""
        for variable, loss in enumerate(self._losses):
            if loss > least:
                self._uppers[variable], self._losses[variable] = 0, 0
        self.limit_loss(least * (1 + _ROUNDING))

    def _least_cost(
        self, costs: NDArray[np.float64], at_most: float, deadline: float
    ) -> _Minimum | None:
        """Ties take most of a large model's time, so they are proven only for a last resort."""
        if len(costs) > LARGE_MODEL and not self._proves_ties:
            found = self._minimise(costs, _WHOLE_UNIT_GAP / max(at_most, 1), deadline)
            if found is None or not found.values[self.last_resorts].any():
                return found
        return self._minimise(costs, _COST_GAP, deadline)

    def upper_bound(self, deadline: float) -> int | None:
        """The dual bound on the gain, or None if none is known."""
        if max(self._gains, default=0) <= 0:
            return 0
        found = self._most_gain(deadline)
        if found is None or math.isinf(found.lower_bound):
            return None
        return math.floor(-found.lower_bound + _ROUNDING)

    def _most_gain(self, deadline: float) -> _Minimum | None:
        gains = np.array(self._gains)
        ceiling = float(gains @ np.array(self._uppers))
        # Presolve takes seconds over a model with chains that the root's relaxation settles.
        return self._minimise(-gains, min(0.5 / max(ceiling, 1), 1e-3), deadline, presolve=False)

    def _minimise(
        self, objective: NDArray[np.float64], gap: float, deadline: float, *, presolve: bool = True
    ) -> _Minimum | None:
        from scipy.optimize import Bounds, LinearConstraint, milp
        from scipy.sparse import csr_array

        rows, columns, coefficients = np.array(self._entries).reshape(-1, 3).T
        matrix = csr_array(
            (coefficients, (rows.astype(np.int32), columns.astype(np.int32))),
            shape=(len(self._limits), len(objective)),
        )
        least, most = np.array(self._limits).reshape(-1, 2).T
        seconds = (deadline - time.monotonic()) / 2  # the rest is for proving what it finds
        if seconds <= 0:
            return None
        ends = time.monotonic() + seconds
        result = call_highs(
            milp,
            objective,
            integrality=np.ones(len(objective), np.int32),
            bounds=Bounds(0, np.array(self._uppers)),
            constraints=LinearConstraint(matrix, least, most),
            options={
                "time_limit": seconds,
                "node_limit": _NODE_LIMIT,
                "mip_rel_gap": gap,
                "presolve": presolve,
            },
        )
        if result.x is None:
            return None
        proven = result.mip_dual_bound if result.mip_dual_bound is not None else -math.inf
        return _Minimum(np.round(result.x), float(proven), time.monotonic() >= ends)
