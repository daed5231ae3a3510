"""A plan, what it is asked for, and its file."""
