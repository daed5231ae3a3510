"""A model of kube-scheduler: its filters and scores, on all nodes at once."""
