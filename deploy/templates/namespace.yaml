{{- /*
The chart labels only a namespace that it knows to be its own. `helm template` cannot look one up.
There it makes only the one named rebalance, bare, and leaves any other to its owner.

Argo CD also uses `helm template`, and is told apart by the kinds that it lists. It deletes a
namespace that it has applied once the chart stops rendering it, so it gets one that it skips.
*/}}
{{- $name := .Values.namespace }}
{{- $found := lookup "v1" "Namespace" "" $name }}
{{- $ours := eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found) .Release.Name }}
{{- /* Helm makes the namespace of --namespace itself. */}}
{{- $taken := or $found (eq .Release.Namespace $name) }}
{{- if not .Values.createNamespace }}
{{- else if lookup "v1" "Namespace" "" "kube-system" }}
{{- if or $ours (not $taken) -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $name }}
  {{- include "rebalance.labels" . | nindent 2 }}
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
{{- end }}
{{- else if or (eq $name "rebalance") (.Capabilities.APIVersions.Has "v1/Namespace") -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $name }}
  annotations:
    {{- if eq $name "rebalance" }}
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    {{- else }}
    argocd.argoproj.io/hook: Skip
    {{- end }}
{{- end }}
