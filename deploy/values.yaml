# docs/deploy.md explains these values, and docs/security.md explains the roles.

# No image is published. Build one, push it to your own registry, and name it here.
image:
  repository: registry.example.com/rebalance
  tag: "" # If empty, the chart's appVersion is used.
  digest: "" # If set, the tag is ignored.
  pullSecrets: []

# The namespace in which the pods run. Helm's --namespace flag does not change it.
namespace: rebalance
# Create that namespace if it does not exist. `helm template` and Argo CD cannot look it up, so
# they create it only if it is called rebalance.
createNamespace: true

# If false, each run of the CronJob only reports its plan. If true, it evicts pods.
# An eviction cannot be undone.
execute: false
# More flags for `rebalance run`.
extraArgs: []

# These three are the CronJob's fields of the same names.
schedule: "17 * * * *"
timeZone: Etc/UTC
suspend: false
# Kubernetes ends a run after this many seconds. If null, the chart adds up policy.guards.deadline,
# policy.guards.readyTimeout and ten minutes.
activeDeadlineSeconds: null

# The content of the policy file, which docs/policy.md describes.
policy:
  apiVersion: rebalance/v2
  budgets: {total: 20, perNode: 8, perNamespace: 10}
  guards: {namespace: kube-system, name: rebalance, deadline: 20m}

# The ServiceAccount gets these permissions even when execute is false.
# If all four switches are false, it can only read.
rbac:
  evict: true # Allow evicting pods. Both execute and admit.enabled require this.
  evictNamespaces: [] # Grant evict, surge and suspend only in these namespaces. Empty means all.
  fence: true # Allow tainting nodes. This is not granted if policy.steering is none.
  surge: false # Allow patching pods, which policy.surge needs.
  suspend: false # Allow patching jobs and Kueue's Workloads, which policy.jobs.suspend needs.

resources:
  requests: {cpu: 500m, memory: 256Mi}
  limits: {memory: 1Gi}
# If false, the chart sets no user or group ID, so that a platform such as OpenShift can assign them.
fixedUser: true
# If empty, the chart creates a PriorityClass. Its pods preempt nothing, and only system-critical
# pods can preempt them.
priorityClassName: ""
nodeSelector: {}
tolerations: []
# More volumes, such as the token and CA files that policy.prometheus names, or a folder for --save-to.
extraVolumes: []
extraVolumeMounts: []

# Add a Deployment that runs `rebalance admit --watch --execute`, the admission check for Kueue.
# It evicts pods even when execute is false.
admit:
  enabled: false
  extraArgs: []

# Add a ConfigMap with the Grafana dashboard, labelled so that the sidecar of Grafana's chart loads it.
dashboard:
  enabled: false
  namespace: "" # Choose a namespace that the sidecar watches. If empty, the namespace above is used.
