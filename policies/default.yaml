# The policy that applies when none is given. Every key is optional, and docs/policy.md has them all.
apiVersion: rebalance/v2
kind: Policy

# Only the goals named here are on. docs/goals.md has the others, and each goal's settings.
goals:
  pending: {}           # start waiting pods that lack only room
  spread: {}            # mend topology spread constraints, hard and soft
  gpuFragmentation: {}  # free whole GPU nodes for the multi-GPU shapes in the cluster

# The most evictions in one run.
budgets:
  total: 20
  perNode: 8
  perNamespace: 10

# Set a key to false to let such pods be evicted.
protect:
  systemCritical: true
  kubeSystem: true
  localStorage: data            # hostPath, ephemeral volumes, and an emptyDir that is not scratch
  persistentVolumeClaims: exclusive  # claims that only one node can mount
  onlyReplica: true             # a workload's last sound pod
  onDemand: true                # no move from on-demand to spot that the workload has not asked for
  statefulSets: true            # a StatefulSet's pod that no PDB covers
  jobs: true                    # a job that declares no checkpoint, or would lose too much
  degraded: true                # workloads with a pod that is not Ready
  rollouts: true
  upgrades: true                # pods whose replacement would run a newer template
  optOuts: true                 # rebalance/evict: "false", and other tools' markers
  withoutPdb: false
  finishedBarePods: false

# A job moves if its rebalance/checkpoint annotation says that it loses no more than this.
jobs:
  maxLostWork: 15m
  suspend: false                # true suspends and resumes it. That needs the right to patch jobs

# Who may be evicted. Every pod still counts towards skew and room.
select:
  namespaces: []                # empty: all
  excludeNamespaces: []
  labels: ""                    # as for kubectl -l
  minAge: 0s
  minReplicas: 0

# `fence` may put a PreferNoSchedule taint on nodes while a fix needs it. `none` never patches a node.
steering: fence

# `needed` starts the replacement first where a pod may not go down. It needs the right to patch pods.
surge: never

# Name a preset, such as `scheduler: default`, or paste your KubeSchedulerConfiguration.
scheduler:
  profiles: []

guards:
  waveSize: 10                  # moves in flight together
  readyTimeout: auto            # halt if a replacement is not Ready by then; 5m or more
  settle: 30s                   # a replacement must stay Ready this long, with no restart
  cooldown: 1h
