{{- if .Values.admit.enabled }}
{{- if not .Values.rbac.evict }}{{ fail "admit.enabled: true needs rbac.evict: true" }}{{ end }}
{{- $name := printf "%s-admit" .Release.Name }}
{{- $args := list "admit" "--watch" "--execute" "--policy" "/etc/rebalance/policy.yaml" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  {{- include "rebalance.labels" . | nindent 2 }}
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks/status, workloads, workloads/status]
    verbs: [patch]
---
{{ include "rebalance.binding" (dict "root" . "role" "admit" "accounts" $name) }}
---
# The release hook stops the Deployment below, which would otherwise deactivate Workloads again.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Values.namespace }}
  {{- include "rebalance.labels" . | nindent 2 }}
rules:
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [{{ $name }}]
    verbs: [patch]
---
{{ include "rebalance.binding" (dict "root" . "role" "admit" "roleKind" "Role" "namespace" .Values.namespace "accounts" $name) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Values.namespace }}
  {{- include "rebalance.labels" . | nindent 2 }}
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name }}
      app.kubernetes.io/component: admit
  template:
    {{- include "rebalance.pod" (dict "root" . "component" "admit" "account" $name "restartPolicy" "Always" "args" (concat $args .Values.admit.extraArgs)) | nindent 4 }}
{{- end }}
