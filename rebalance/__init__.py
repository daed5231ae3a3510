"""A Kubernetes descheduler that proves each eviction helps."""
