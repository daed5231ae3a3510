# A few evictions at a time, in office hours, for workloads that have opted in and have a PDB.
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
