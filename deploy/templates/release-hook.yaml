{{- $holds := dig "hold" false (dig "goals" "gpuFragmentation" dict .Values.policy | default dict) }}
{{- if and $holds (include "rebalance.fences" .) -}}
# Holds outlast a run, so removing the chart lifts them first. It is for Helm, not for kubectl apply.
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
    {{- include "rebalance.pod" (dict "root" . "component" "release" "account" .Release.Name "restartPolicy" "Never" "args" (list "release")) | nindent 4 }}
{{- end }}
