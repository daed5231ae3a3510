{{- range include "rebalance.accounts" . | splitList " " }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ . }}
  namespace: {{ $.Values.namespace }}
  {{- include "rebalance.labels" $ | nindent 2 }}
{{- end }}
