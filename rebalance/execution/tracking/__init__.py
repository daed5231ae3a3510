"""What a run knows of the cluster and of its own moves, from the changes that it watches."""
