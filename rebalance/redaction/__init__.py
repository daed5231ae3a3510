"""Replaces the names in a snapshot and a policy, so that they can be shared."""
