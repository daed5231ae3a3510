apiVersion: rebalance/v2
kind: Policy
goals:
  pending:
    select: {}
    protect: {}
    overdueAfter: 1h
    minPriority: 0
    minWait: 2m
  spread:
    select: {}
    protect: {}
    constraints:
    - DoNotSchedule
    - ScheduleAnyway
    preferences: true
    undeclared: []
  gpuFragmentation:
    select: {}
    protect: {}
    shapes: []
    maxEvictionsPerSlot: null
    keepFree: 1
    hold: true
    holdFor: 3h
    holdWait: 1h
    emptyingNodes: 5
    maxHeldNodes: 50
    maxHeldPercent: 30
    autoscaled: null
budgets:
  total: 20
  perNode: 8
  perNamespace: 10
  perClusterQueue: null
  perDay: null
protect:
  systemCritical: true
  kubeSystem: true
  localStorage: data
  persistentVolumeClaims: exclusive
  onlyReplica: true
  onDemand: true
  jobs: true
  degraded: true
  rollouts: true
  upgrades: true
  optOuts: true
  withoutPdb: false
  resourceClaims: false
  finishedBarePods: false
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
  maxFences: 200
  readyTimeout: auto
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
