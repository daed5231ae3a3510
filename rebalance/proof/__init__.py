"""Plans, diffs and results, and the checker that every plan must pass."""
