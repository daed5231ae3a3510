{{- if not .Values.priorityClassName -}}
# Otherwise the pod for which a run makes room could preempt that run in mid-fix.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ .Release.Name }}-run
  {{- include "rebalance.labels" . | nindent 2 }}
value: 1000000000
preemptionPolicy: Never
description: No workload preempts a run of rebalance, and a run preempts nothing.
{{- end }}
