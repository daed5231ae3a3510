"""Who may not be evicted, and why."""
