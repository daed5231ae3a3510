{{- if .Values.rbac.suspend -}}
{{- $kinds := dict "batch" "jobs" "jobset.x-k8s.io" "jobsets" "trainer.kubeflow.org" "trainjobs" "kubeflow.org" "mpijobs, pytorchjobs" "ray.io" "rayjobs" "kueue.x-k8s.io" "workloads" -}}
# Suspending and resuming a job. The admission policy of the same name narrows the patch.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-suspend
  {{- include "rebalance.labels" . | nindent 2 }}
rules:
  {{- range $group, $resources := $kinds }}
  - apiGroups: [{{ $group }}]
    resources: [{{ $resources }}]
    verbs: [patch]
  {{- end }}
{{- range .Values.rbac.evictNamespaces | default (list "") }}
---
{{ include "rebalance.binding" (dict "root" $ "role" "suspend" "namespace" .) }}
{{- end }}
---
# It names no version and relies on no schema, so it also holds for a kind that is installed later.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-suspend
  {{- include "rebalance.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- range $group, $resources := $kinds }}
      - apiGroups: [{{ $group }}]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [{{ $resources }}]
      {{- end }}
  matchConditions:
    {{- include "rebalance.isOurs" . | nindent 4 }}
    {{- if .Values.admit.enabled }}
    - name: is-not-admit-on-a-workload # its own role lets it deactivate one under other annotations
      expression: >-
        request.resource.group != 'kueue.x-k8s.io' ||
        request.userInfo.username != 'system:serviceaccount:{{ .Values.namespace }}:{{ .Release.Name }}-admit'
    {{- end }}
  variables:
    - name: record
      expression: "'rebalance/suspended'"
    - name: isWorkload
      expression: request.resource.group == 'kueue.x-k8s.io'
    - name: isNested # the field is in spec.runPolicy, which the patch may have to create
      expression: request.resource.group == 'kubeflow.org'
    - name: field
      expression: "variables.isWorkload ? 'active' : 'suspend'"
    {{- range $name, $object := dict "new" "object" "old" "oldObject" }}
    - name: {{ $name }}Notes
      expression: {{ $object }}.metadata.?annotations.orValue({})
    - name: {{ $name }}Spec
      expression: dyn({{ $object }}.spec)
    - name: {{ $name }}Holder
      expression: "variables.isNested ? variables.{{ $name }}Spec.?runPolicy.orValue({}) : variables.{{ $name }}Spec"
    - name: {{ $name }}Stopped
      expression: variables.{{ $name }}Holder[?variables.field].orValue(variables.isWorkload) != variables.isWorkload
    - name: {{ $name }}Record
      expression: variables.{{ $name }}Notes[?variables.record].orValue('')
    {{- end }}
  validations:
    - message: rebalance may change no annotation of a job but rebalance/suspended
      reason: Forbidden
      expression: >-
        {{- include "rebalance.sameBut" (list "Notes" "variables.record") | nindent 8 }}
    - message: rebalance may change nothing on a job but the field that suspends it
      reason: Forbidden
      expression: >-
        {{- include "rebalance.sameBut" (list "Holder" "variables.field") | nindent 8 }}
        && (!variables.isNested ||
        {{- include "rebalance.sameBut" (list "Spec" "'runPolicy'") | nindent 8 }})
        {{- range list "labels" "ownerReferences" "finalizers" "generateName" }}
        && object.metadata.?{{ . }} == oldObject.metadata.?{{ . }}
        {{- end }}
    - message: rebalance may write rebalance/suspended only as it suspends a running job, and must do so then
      reason: Forbidden
      expression: >-
        (variables.newStopped && !variables.oldStopped) ==
        (variables.newRecord != '' && variables.newRecord != variables.oldRecord)
    - message: rebalance may resume only a job that has rebalance/suspended, and must remove that
      reason: Forbidden
      expression: >-
        variables.newStopped || !variables.oldStopped ||
        variables.oldRecord != '' && variables.newRecord == ''
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}-suspend
  {{- include "rebalance.labels" . | nindent 2 }}
spec:
  policyName: {{ .Release.Name }}-suspend
  validationActions: [Deny]
{{- end }}
