"""Every change that rebalance makes to a cluster."""
