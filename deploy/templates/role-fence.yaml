{{- if include "rebalance.fences" . -}}
# RBAC cannot narrow a patch to one field. The admission policy of the same name does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-fence
  {{- include "rebalance.labels" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
{{ include "rebalance.binding" (dict "root" . "role" "fence") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-fence
  {{- include "rebalance.labels" . | nindent 2 }}
spec:
  {{- include "rebalance.confines" (dict "root" . "resource" "nodes") | nindent 2 }}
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
        {{- range $index, $field := list "metadata.?labels" "metadata.?annotations" "metadata.?finalizers" "metadata.?ownerReferences" "metadata.?generateName" "spec.?unschedulable" "spec.?podCIDR" "spec.?podCIDRs" "spec.?providerID" "spec.?externalID" "spec.?configSource" }}
        {{ if $index }}&& {{ end }}object.{{ $field }} == oldObject.{{ $field }}
        {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}-fence
  {{- include "rebalance.labels" . | nindent 2 }}
spec:
  policyName: {{ .Release.Name }}-fence
  validationActions: [Deny]
{{- end }}
