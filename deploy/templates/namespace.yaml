{{- /* Helm refuses to take over a namespace that exists, or that it makes itself for --namespace. */}}
{{- $found := lookup "v1" "Namespace" "" .Values.namespace }}
{{- $ours := eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found) .Release.Name }}
{{- $live := lookup "v1" "Namespace" "" "kube-system" }}
{{- $taken := or $found (and $live (eq .Release.Namespace .Values.namespace)) }}
{{- if and .Values.createNamespace (or $ours (not $taken)) -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Values.namespace }}
  {{- include "rebalance.labels" . | nindent 2 }}
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
{{- end }}
