"""Decides whether a fix is allowed, feasible, attracted, harmless and better."""
