# Bring workloads back across zones after an outage, with no right to patch nodes.
apiVersion: rebalance/v2
kind: Policy
goals:
  spread: {}
steering: none
select:
  minReplicas: 2
