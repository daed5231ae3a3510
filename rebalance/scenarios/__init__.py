"""Pure edits of a snapshot's nodes, and how many pods would then have no place."""
