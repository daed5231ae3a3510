"""One file for each of kube-scheduler's plugins, with its filter, its score, or both."""
