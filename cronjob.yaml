# rebalance as an hourly dry run. Set the image, then: kubectl apply -f cronjob.yaml
# docs/deploy.md explains each part. `make manifest` renders this file from the chart in deploy/.
---
# Otherwise the pod for which a run makes room could preempt that run in mid-fix.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: rebalance-run
  labels:
    app.kubernetes.io/name: rebalance
    app.kubernetes.io/instance: rebalance
value: 1000000000
preemptionPolicy: Never
description: No workload preempts a run of rebalance, and a run preempts nothing.
---
apiVersion: v1
kind: Namespace
metadata:
  name: rebalance
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rebalance
  namespace: rebalance
  labels:
    app.kubernetes.io/name: rebalance
    app.kubernetes.io/instance: rebalance
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rebalance-policy
  namespace: rebalance
  labels:
    app.kubernetes.io/name: rebalance
    app.kubernetes.io/instance: rebalance
data:
  policy.yaml: |
    apiVersion: rebalance/v2
    kind: Policy
    budgets:
      perNamespace: 10
      perNode: 8
      total: 20
    guards:
      deadline: 20m
      name: rebalance
      namespace: kube-system
---
# Evicting, which respects disruption budgets. There is no right to delete or edit a pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rebalance-evict
  labels:
    app.kubernetes.io/name: rebalance
    app.kubernetes.io/instance: rebalance
rules:
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
# RBAC cannot narrow a patch to one field. The admission policy of the same name does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rebalance-fence
  labels:
    app.kubernetes.io/name: rebalance
    app.kubernetes.io/instance: rebalance
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
# All that a dry run needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rebalance-read
  labels:
    app.kubernetes.io/name: rebalance
    app.kubernetes.io/instance: rebalance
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
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rebalance-evict
  labels:
    app.kubernetes.io/name: rebalance
    app.kubernetes.io/instance: rebalance
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rebalance-evict
subjects:
  - kind: ServiceAccount
    name: rebalance
    namespace: rebalance
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rebalance-fence
  labels:
    app.kubernetes.io/name: rebalance
    app.kubernetes.io/instance: rebalance
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rebalance-fence
subjects:
  - kind: ServiceAccount
    name: rebalance
    namespace: rebalance
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rebalance-read
  labels:
    app.kubernetes.io/name: rebalance
    app.kubernetes.io/instance: rebalance
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rebalance-read
subjects:
  - kind: ServiceAccount
    name: rebalance
    namespace: rebalance
---
# The Lease and the memory between runs. Even creating is confined to this one name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rebalance-guard
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rebalance
    app.kubernetes.io/instance: rebalance
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [rebalance]
    verbs: [get, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [rebalance]
    verbs: [get, create, patch, delete]
---
# The kubelets' Leases show a node that has died and is still Ready.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rebalance-read
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/name: rebalance
    app.kubernetes.io/instance: rebalance
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rebalance-guard
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: rebalance
    app.kubernetes.io/instance: rebalance
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: rebalance-guard
subjects:
  - kind: ServiceAccount
    name: rebalance
    namespace: rebalance
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rebalance-read
  namespace: "kube-node-lease"
  labels:
    app.kubernetes.io/name: rebalance
    app.kubernetes.io/instance: rebalance
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: rebalance-read
subjects:
  - kind: ServiceAccount
    name: rebalance
    namespace: rebalance
---
# A dry run, unless --execute is among the args.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: rebalance
  namespace: rebalance
  labels:
    app.kubernetes.io/name: rebalance
    app.kubernetes.io/instance: rebalance
spec:
  schedule: "17 * * * *"
  timeZone: Etc/UTC
  suspend: false
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 300
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 5
  jobTemplate:
    spec:
      backoffLimit: 0 # a run that halted must not be tried again
      # A run begins no fix whose replacement it could not wait for until this deadline.
      activeDeadlineSeconds: 5400
      template:
        metadata:
          labels:
            app.kubernetes.io/name: rebalance
            app.kubernetes.io/instance: rebalance
            app.kubernetes.io/component: run
          annotations:
            rebalance/evict: "false"
        spec:
          serviceAccountName: rebalance
          restartPolicy: Never
          terminationGracePeriodSeconds: 60 # to lift the fences and report
          enableServiceLinks: false
          priorityClassName: rebalance-run
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: rebalance
              image: registry.example.com/rebalance:0.3.0
              args:
                - run
                - --policy
                - /etc/rebalance/policy.yaml
              env: # so that a run counts its own pod's room as about to be free
                - name: REBALANCE_POD_UID
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.uid
              resources:
                limits:
                  memory: 1Gi
                requests:
                  cpu: 500m
                  memory: 256Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - {name: policy, mountPath: /etc/rebalance, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: policy
              configMap:
                name: rebalance-policy
            - name: tmp
              emptyDir:
                sizeLimit: 256Mi
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rebalance-fence
  labels:
    app.kubernetes.io/name: rebalance
    app.kubernetes.io/instance: rebalance
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes]
  matchConditions:
    - name: is-rebalance
      expression: >-
        request.userInfo.username in ['system:serviceaccount:rebalance:rebalance']
  variables:
    - name: taints
      expression: object.spec.?taints.orValue([])
    - name: oldTaints
      expression: oldObject.spec.?taints.orValue([])
  validations:
    - message: rebalance may change no taint but rebalance/fence
      reason: Forbidden
      expression: >-
        variables.taints.filter(t, t.key != 'rebalance/fence') ==
        variables.oldTaints.filter(t, t.key != 'rebalance/fence')
    - message: the taint rebalance/fence must have the effect PreferNoSchedule
      reason: Forbidden
      expression: >-
        variables.taints.all(t, t.key != 'rebalance/fence' || t.effect == 'PreferNoSchedule')
    - message: rebalance may change nothing on a node but its own taint
      reason: Forbidden
      expression: >-
        object.metadata.?labels == oldObject.metadata.?labels
        && object.metadata.?annotations == oldObject.metadata.?annotations
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
        && object.metadata.?generateName == oldObject.metadata.?generateName
        && object.spec.?unschedulable == oldObject.spec.?unschedulable
        && object.spec.?podCIDR == oldObject.spec.?podCIDR
        && object.spec.?podCIDRs == oldObject.spec.?podCIDRs
        && object.spec.?providerID == oldObject.spec.?providerID
        && object.spec.?externalID == oldObject.spec.?externalID
        && object.spec.?configSource == oldObject.spec.?configSource
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rebalance-fence
  labels:
    app.kubernetes.io/name: rebalance
    app.kubernetes.io/instance: rebalance
spec:
  policyName: rebalance-fence
  validationActions: [Deny]
