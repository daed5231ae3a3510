"""The solver's two modes. A test's cluster is small, and a real one mostly gets the pruned mode."""

from contextlib import contextmanager
from unittest import mock

from rebalance.solver import subproblem

MODES = ("unpruned", "pruned")


@contextmanager
def solving(mode):
    most_pods = subproblem._MOST_PODS if mode == "unpruned" else -1
    with mock.patch.object(subproblem, "_MOST_PODS", most_pods):
        yield
