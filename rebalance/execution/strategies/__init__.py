"""The ways to carry a move out. `table.py` has one for each `plan.strategy.Strategy`."""
