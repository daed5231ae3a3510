apiVersion: rebalance/v2
kind: Policy
goals:
  pending:
    select: {}
    protect: {}
    overdueAfter: 1h
    minPriority: 0
    minWait: 0s
    leaveToKueue: true
  spread:
    select: {}
    protect: {}
    constraints:
    - DoNotSchedule
    - ScheduleAnyway
    preferences: true
    undeclared: []
budgets:
  total: 20
  perNode: 8
  perNamespace: 10
  perClusterQueue: null
  perDay: null
  lostGpuHours: null
protect:
  systemCritical: true
  kubeSystem: true
  localStorage: data
  persistentVolumeClaims: exclusive
  onlyReplica: true
  onDemand: true
  statefulSets: true
  jobs: true
  degraded: true
  rollouts: true
  upgrades: true
  optOuts: true
  withoutPdb: false
  resourceClaims: false
  finishedBarePods: false
jobs:
  maxLostWork: 15m
  suspend: true
select:
  namespaces: []
  excludeNamespaces: []
  labels: ''
  namespaceLabels: ''
  nodeLabels: ''
  priorityBelow: null
  minAge: 0s
  minReplicas: 0
alsoSelect: []
steering: fence
surge: needed
scheduler: {}
schedulerCandidates: []
owners: []
gpus:
  resources: []
  modelLabels: []
  allowModelChange: true
  hourlyPrices: {}
guards:
  namespace: kube-system
  name: rebalance
  waveSize: 10
  maxFences: 2000
  readyTimeout: auto
  settle: 1s
  deadline: null
  cooldown: 1h
  planLifetime: 1h
  windows: []
  health: []
prometheus:
  url: ''
  tokenFile: ''
  caFile: ''
admit:
  maxWait: 30m
  backoff: 1m
  maxBackoff: 1h
kueue:
  recoveryTimeout: 30m
