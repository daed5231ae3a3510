"""Dynamic Resource Allocation: which devices a claim may get, and on which nodes."""
