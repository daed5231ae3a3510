"""Which class carries out each strategy."""

from rebalance.execution.strategies.evict import Evict
from rebalance.execution.strategies.interface import MoveStrategy
from rebalance.execution.strategies.surge import Surge
from rebalance.execution.strategies.suspend import Suspend
from rebalance.plan.strategy import Strategy

STRATEGIES: dict[Strategy, type[MoveStrategy]] = {
    Strategy.EVICT: Evict,
    Strategy.SURGE: Surge,
    Strategy.SUSPEND: Suspend,
}
DENIALS = {each.denial for each in STRATEGIES.values()}
