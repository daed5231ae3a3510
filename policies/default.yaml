# This file spells out the policy that applies when you give none. Every key is optional.
# It shows the common keys, and docs/policy.md describes all of them.
apiVersion: rebalance/v2
kind: Policy

# Only the goals named here are on. docs/goals.md describes every goal and its settings.
goals:
  pending: {}           # Make room for pods that wait only for free resources.
  spread: {}            # Correct topology spread constraints, both hard and soft.
  gpuFragmentation: {}  # Free room for one more of each size of multi-GPU pod in the cluster.

# The most evictions in one run: in total, from one node, and in one namespace.
budgets:
  total: 20
  perNode: 8
  perNamespace: 10

# Each key protects the pods that its comment names. Set a key to false to turn its protection off.
# docs/protections.md has the exact rules.
protect:
  systemCritical: true          # pods with a system-critical priority
  kubeSystem: true              # pods in kube-system
  localStorage: data            # pods with a hostPath, an ephemeral volume, or data in an emptyDir
  persistentVolumeClaims: exclusive  # pods with a claim that only one node can mount
  onlyReplica: true             # the last healthy pod of a workload
  onDemand: true                # pods that would move to a spot node without having asked for one
  statefulSets: true            # pods of a StatefulSet that have no PodDisruptionBudget
  jobs: true                    # pods of a job that declares no checkpoint, or would lose too much
  degraded: true                # pods of a workload that has fewer Ready pods than it wants
  rollouts: true                # pods of a workload that is rolling out
  upgrades: true                # pods whose replacement would run another revision or image
  optOuts: true                 # pods with rebalance/evict: "false", or another tool's opt-out
  withoutPdb: false             # pods that have no PodDisruptionBudget
  finishedBarePods: false       # finished pods that have no controller

# A job may be moved if, by its rebalance/checkpoint annotation, it would lose at most maxLostWork.
# With `suspend: true`, a job is suspended and resumed instead of evicted, where that is possible.
jobs:
  maxLostWork: 15m
  suspend: false                # true needs the permission to patch jobs.

# Only pods that match every key may be evicted. All pods still count towards spread and free room.
select:
  namespaces: []                # An empty list selects every namespace.
  excludeNamespaces: []
  labels: ""                    # This is a label selector, as for kubectl -l.
  minAge: 0s
  minReplicas: 0

# With `fence`, a run may put a temporary PreferNoSchedule taint on the nodes that a replacement pod
# should avoid. With `none`, rebalance never patches a node.
steering: fence

# With `needed`, a pod that may not go down is evicted only after its replacement is Ready.
# That needs the permission to patch pods.
surge: never

# To describe your scheduler, name a preset, as in `scheduler: default`, or paste your
# KubeSchedulerConfiguration here.
scheduler:
  profiles: []

guards:
  waveSize: 10                  # At most this many moves are in progress at the same time.
  readyTimeout: auto            # Halt if a replacement is not Ready in time. auto is 5m or more.
  settle: 30s                   # A replacement must stay Ready this long, with no restart.
  cooldown: 1h                  # Leave a workload alone this long after a move of it went wrong.
