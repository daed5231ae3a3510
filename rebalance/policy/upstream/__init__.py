"""Reads the policy of kubernetes-sigs/descheduler as one of ours."""
