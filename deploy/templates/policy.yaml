apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-policy
  namespace: {{ .Values.namespace }}
  {{- include "rebalance.labels" . | nindent 2 }}
data:
  policy.yaml: |
    {{- include "rebalance.policy" . | nindent 4 }}
