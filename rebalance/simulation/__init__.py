"""A snapshot under a policy, on which moves can be made and undone."""
