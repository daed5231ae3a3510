"""The fields that we read of each Kubernetes kind, and their conversion to the model."""
