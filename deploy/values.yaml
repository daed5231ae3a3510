# No image is published. Build and push one (docs/deploy.md), and name it here.
image:
  repository: registry.example.com/rebalance
  tag: "" # empty: the chart's appVersion
  digest: "" # wins over the tag
  pullSecrets: []

namespace: rebalance
createNamespace: true # unless it exists; docs/deploy.md says what `helm template` does

# false: each run only reports its plan. true: it evicts, and an eviction cannot be undone.
execute: false
extraArgs: []

schedule: "17 * * * *"
timeZone: Etc/UTC
suspend: false
# Kubernetes ends a run after this. null derives it from policy.guards.deadline and .readyTimeout.
activeDeadlineSeconds: null

# The body of the policy file.
policy:
  apiVersion: rebalance/v2
  budgets: {total: 20, perNode: 8, perNamespace: 10}
  guards: {namespace: kube-system, name: rebalance, deadline: 20m}

rbac:
  evict: true # false, with fence: false, leaves only the right to read
  evictNamespaces: [] # empty: every namespace
  fence: true # not granted under policy.steering: none either
  surge: false # patching pods, which policy.surge needs
  suspend: false # patching jobs and Kueue's Workloads, which policy.jobs.suspend needs

resources:
  requests: {cpu: 500m, memory: 256Mi}
  limits: {memory: 1Gi}
fixedUser: true # false leaves the user and group ids to the platform, as on OpenShift
priorityClassName: "" # empty: a class of the chart's own, which is never preempted and never preempts
nodeSelector: {}
tolerations: []
# For the files that policy.prometheus names, or a folder to keep runs in.
extraVolumes: []
extraVolumeMounts: []

# A Deployment of `rebalance admit --watch --execute`, for Kueue. It evicts even if execute is false.
admit:
  enabled: false
  extraArgs: []

# A ConfigMap with the Grafana dashboard, labelled for the sidecar of Grafana's chart.
dashboard:
  enabled: false
  namespace: "" # one that the sidecar watches; empty: the namespace above
