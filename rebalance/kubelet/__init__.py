"""Whether a node would run a pod that the scheduler has bound to it."""
