{{- /* Values reused from an earlier release have no dashboard key. */}}
{{- if (.Values.dashboard).enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Values.dashboard.namespace | default .Values.namespace }}
  {{- include "rebalance.labels" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  rebalance.json: |
    {{- .Files.Get "dashboard.json" | trim | nindent 4 }}
{{- end }}
