"""`rebalance admit`: the controller of Kueue AdmissionChecks that name rebalance/fit."""
