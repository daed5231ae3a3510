# All that a dry run needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-read
  {{- include "rebalance.labels" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources:
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - replicationcontrollers
      - resourcequotas
      - services
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [get, list, watch]
  - apiGroups: [kubeflow.org]
    resources: [mpijobs, pytorchjobs]
    verbs: [get, list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, storageclasses, volumeattachments]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, clusterqueues, cohorts, localqueues, resourceflavors, topologies, workloads]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io, scheduling.run.ai, scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [get, list, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes, trainingruntimes]
    verbs: [get, list, watch]
  - apiGroups: [aks.azure.com]
    resources: [schedulerconfigurations]
    verbs: [get, list, watch]
  - apiGroups: [config.openshift.io]
    resources: [schedulers]
    verbs: [get, list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
---
{{ include "rebalance.binding" (dict "root" . "role" "read") }}
---
# The kubelets' Leases show a node that has died and is still Ready.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-read
  namespace: kube-node-lease
  {{- include "rebalance.labels" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
{{ include "rebalance.binding" (dict "root" . "role" "read" "roleKind" "Role" "namespace" "kube-node-lease") }}
