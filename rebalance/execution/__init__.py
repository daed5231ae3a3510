"""Carries a plan out in a reconcile loop, under guards. `runner.execute` is the way in."""
