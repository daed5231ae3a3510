"""Many seeded runs under random churn and faults, outside CI: `python -m tests.soak`."""
