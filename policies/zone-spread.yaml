# Spreads workloads across zones again after an outage, as their spread constraints ask.
# With `steering: none`, rebalance needs no permission to patch nodes.
apiVersion: rebalance/v2
kind: Policy
goals:
  spread: {}
steering: none
select:
  minReplicas: 2
