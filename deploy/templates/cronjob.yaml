{{- $args := list "run" "--policy" "/etc/rebalance/policy.yaml" }}
{{- if .Values.execute }}
{{- if not .Values.rbac.evict }}{{ fail "execute: true needs rbac.evict: true" }}{{ end }}
{{- $args = append $args "--execute" }}
{{- end -}}
# A dry run, unless --execute is among the args.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Values.namespace }}
  {{- include "rebalance.labels" . | nindent 2 }}
spec:
  schedule: {{ .Values.schedule | quote }}
  timeZone: {{ .Values.timeZone }}
  suspend: {{ .Values.suspend }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 300
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 5
  jobTemplate:
    spec:
      backoffLimit: 0 # a run that halted must not be tried again
      # A run begins no fix whose replacement it could not wait for until this deadline.
      activeDeadlineSeconds: {{ include "rebalance.activeDeadlineSeconds" . }}
      template:
        {{- include "rebalance.pod" (dict "root" . "component" "run" "account" .Release.Name "restartPolicy" "Never" "args" (concat $args .Values.extraArgs)) | nindent 8 }}
