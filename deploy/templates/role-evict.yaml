{{- if .Values.rbac.evict -}}
# Evicting, which respects disruption budgets. There is no right to delete or edit a pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-evict
  {{- include "rebalance.labels" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
{{- range .Values.rbac.evictNamespaces | default (list "") }}
---
{{ include "rebalance.binding" (dict "root" $ "role" "evict" "namespace" .) }}
{{- end }}
{{- $namespace := dig "guards" "namespace" "kube-system" .Values.policy }}
{{- $name := dig "guards" "name" "rebalance" .Values.policy }}
---
# The Lease and the memory between runs. Even creating is confined to this one name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-guard
  namespace: {{ $namespace }}
  {{- include "rebalance.labels" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}]
    verbs: [get, create, patch, delete]
---
{{ include "rebalance.binding" (dict "root" . "role" "guard" "roleKind" "Role" "namespace" $namespace) }}
{{- end }}
