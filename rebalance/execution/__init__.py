"""Carries a plan out in waves, under guards. `runner.execute` is the way in."""
