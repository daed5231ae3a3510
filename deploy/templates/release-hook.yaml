{{- $holds := dig "hold" false (dig "goals" "gpuFragmentation" dict .Values.policy | default dict) }}
{{- $executes := or .Values.execute (has "--execute" (.Values.extraArgs | default list)) }}
{{- $runs := and .Values.rbac.evict (or $executes .Values.admit.enabled) }}
{{- if or $runs .Values.rbac.surge .Values.rbac.suspend (and (include "rebalance.fences" .) $holds) }}
{{- $account := .Release.Name }}
{{- $args := list "release" "--policy" "/etc/rebalance/policy.yaml" }}
{{- if $runs }}
{{- $args = append $args "--uninstall" }}
{{- end }}
{{- if .Values.admit.enabled }}
{{- $account = printf "%s-admit" .Release.Name }}
{{- $args = concat $args (list "--stop-admit" (printf "%s/%s" .Values.namespace $account) "--close-checks") }}
{{- end -}}
# Removing the chart first undoes what it has left in the cluster. This Job is for Helm alone:
# render with --no-hooks for kubectl apply, which would run it at once.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-release
  namespace: {{ .Values.namespace }}
  {{- include "rebalance.labels" . | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    {{- include "rebalance.pod" (dict "root" . "component" "release" "account" $account "restartPolicy" "Never" "args" $args) | nindent 4 }}
{{- end }}
