{{- if .Values.rbac.surge -}}
# A surge takes a pod from its ReplicaSet. The admission policy of the same name narrows the patch.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-surge
  {{- include "rebalance.labels" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
{{- range .Values.rbac.evictNamespaces | default (list "") }}
---
{{ include "rebalance.binding" (dict "root" $ "role" "surge" "namespace" .) }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-surge
  {{- include "rebalance.labels" . | nindent 2 }}
spec:
  {{- include "rebalance.confines" (dict "root" . "resource" "pods") | nindent 2 }}
  variables:
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: oldLabels
      expression: oldObject.metadata.?labels.orValue({})
    - name: ours
      expression: "['pod-template-hash', 'rebalance/surge']"
    - name: notes
      expression: object.metadata.?annotations.orValue({})
    - name: oldNotes
      expression: oldObject.metadata.?annotations.orValue({})
    - name: cost
      expression: "'controller.kubernetes.io/pod-deletion-cost'"
    - name: ourNotes # the cost only to the lowest, and back from there
      expression: >-
        ['rebalance/surge-record'] + ([variables.notes, variables.oldNotes].exists(notes,
        variables.cost in notes && notes[variables.cost] == '-2147483648') ? [variables.cost] : [])
  validations:
    - message: rebalance may change no annotation but a surge's record and its newcomer's deletion cost
      reason: Forbidden
      expression: >-
        variables.notes.all(k, k in variables.ourNotes ||
        k in variables.oldNotes && variables.oldNotes[k] == variables.notes[k])
        && variables.oldNotes.all(k, k in variables.ourNotes || k in variables.notes)
    - message: rebalance may change no label but pod-template-hash and rebalance/surge
      reason: Forbidden
      expression: >-
        variables.labels.all(k, k in variables.ours ||
        k in variables.oldLabels && variables.oldLabels[k] == variables.labels[k])
        && variables.oldLabels.all(k, k in variables.ours || k in variables.labels)
    - message: rebalance may only move a Deployment pod's hash from one of its labels to the other
      reason: Forbidden
      expression: >-
        variables.ours.exists(k, k in variables.labels) &&
        variables.ours.map(k, k in variables.labels, variables.labels[k]) ==
        variables.ours.map(k, k in variables.oldLabels, variables.oldLabels[k])
    - message: rebalance may change no owner but a Deployment that is not the controller
      reason: Forbidden
      expression: >-
        {{- range $index, $object := list "object" "oldObject" }}
        {{ if $index }}== {{ end }}{{ $object }}.metadata.?ownerReferences.orValue([]).filter(r,
        r.apiVersion != 'apps/v1' || r.kind != 'Deployment' || r.?controller.orValue(false))
        {{- end }}
    - message: rebalance may change nothing on a pod but a surge's labels, annotations and owner
      reason: Forbidden
      expression: >-
        {{- range $index, $field := list "spec" "metadata.?finalizers" "metadata.?generateName" }}
        {{ if $index }}&& {{ end }}object.{{ $field }} == oldObject.{{ $field }}
        {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}-surge
  {{- include "rebalance.labels" . | nindent 2 }}
spec:
  policyName: {{ .Release.Name }}-surge
  validationActions: [Deny]
{{- end }}
