"""The answers of `explain`, which asks the planner for the cheapest fix."""
