"""Nodes, pods, quantities, selectors and blockers: frozen, with no I/O."""
