# Evicts a few pods in each run, one at a time, and only in office hours. A pod may be evicted only
# if it has a PodDisruptionBudget and its namespace has the label rebalance/enabled=true.
apiVersion: rebalance/v2
kind: Policy
budgets: {total: 5, perNode: 2, perNamespace: 2, perDay: 20}
protect:
  withoutPdb: true
select:
  namespaceLabels: rebalance/enabled=true
  minAge: 1h
  minReplicas: 3
guards:
  waveSize: 1
  deadline: 30m
  cooldown: 1d
  windows:
    - {days: [Mon, Tue, Wed, Thu], start: "09:00", end: "16:00", timeZone: Europe/Berlin}
