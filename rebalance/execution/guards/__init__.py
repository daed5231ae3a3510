"""What every eviction must pass: the gate, the health checks and the maintenance windows."""
