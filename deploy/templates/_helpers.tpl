{{- define "rebalance.labels" -}}
labels:
  app.kubernetes.io/name: rebalance
  app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{/* Values reused from a release that had no apiVersion are a rebalance/v1 policy. */}}
{{- define "rebalance.policy" -}}
apiVersion: {{ .Values.policy.apiVersion | default "rebalance/v1" }}
kind: Policy
{{ omit .Values.policy "apiVersion" "kind" | toYaml }}
{{- end }}

{{/* The whole seconds of a duration as the policy writes it, such as 1h30m. */}}
{{- define "rebalance.seconds" -}}
{{- $units := dict "d" 86400 "h" 3600 "m" 60 "s" 1 }}
{{- $total := 0.0 }}
{{- range regexFindAll "[0-9.]+[a-z]+" (toString .) -1 }}
{{- $total = addf $total (mulf (regexFind "[0-9.]+" .) (get $units (regexFind "[a-z]+" .) | default 0)) }}
{{- end }}
{{- $total | ceil | int }}
{{- end }}

{{/*
The time for which a run begins fixes, then for the last replacement's time-out, and ten minutes for
the pod to start. `auto` has no limit, so a run also reads this value from its Job, and keeps within it.
*/}}
{{- define "rebalance.activeDeadlineSeconds" -}}
{{- $guards := .Values.policy.guards | default dict }}
{{- $timeout := $guards.readyTimeout | default "auto" | toString | replace "auto" "1h" }}
{{- $deadline := $guards.deadline | default "20m" }}
{{- .Values.activeDeadlineSeconds | default (add (include "rebalance.seconds" $deadline) (include "rebalance.seconds" $timeout) 600) | int }}
{{- end }}

{{- define "rebalance.fences" -}}
{{ if and .Values.rbac.fence (ne (.Values.policy.steering | default "fence") "none") }}true{{ end }}
{{- end }}

{{/* The names of the ServiceAccounts, separated by spaces. */}}
{{- define "rebalance.accounts" -}}
{{ .Release.Name }}{{ if .Values.admit.enabled }} {{ .Release.Name }}-admit{{ end }}
{{- end }}

{{/* Takes root, role and roleKind; and optionally namespace, and accounts if not all. */}}
{{- define "rebalance.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if .namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ .root.Release.Name }}-{{ .role }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  {{- include "rebalance.labels" .root | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .roleKind | default "ClusterRole" }}
  name: {{ .root.Release.Name }}-{{ .role }}
subjects:
  {{- range .accounts | default (include "rebalance.accounts" .root) | splitList " " }}
  - kind: ServiceAccount
    name: {{ . }}
    namespace: {{ $.root.Values.namespace }}
  {{- end }}
{{- end }}

{{/* Aims a ValidatingAdmissionPolicy at our accounts' updates. Takes root and resource. */}}
{{- define "rebalance.confines" -}}
failurePolicy: Fail
matchConstraints:
  resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [UPDATE]
      resources: [{{ .resource }}]
matchConditions:
  {{- include "rebalance.isOurs" .root | nindent 2 }}
{{- end }}

{{/* The match condition for a request by one of our accounts. */}}
{{- define "rebalance.isOurs" -}}
- name: is-rebalance
  expression: >-
    request.userInfo.username in [
    {{- range $index, $account := include "rebalance.accounts" . | splitList " " }}
    {{- if $index }}, {{ end }}'system:serviceaccount:{{ $.Values.namespace }}:{{ $account }}'
    {{- end }}]
{{- end }}

{{/* CEL for: the maps variables.newX and variables.oldX differ in one key at most. Takes X and the key. */}}
{{- define "rebalance.sameBut" -}}
{{- $new := printf "variables.new%s" (first .) }}
{{- $old := printf "variables.old%s" (first .) -}}
{{ $new }}.all(k, k == {{ last . }} || k in {{ $old }} && {{ $old }}[k] == {{ $new }}[k])
&& {{ $old }}.all(k, k == {{ last . }} || k in {{ $new }})
{{- end }}

{{/* A pod template. Takes root, component, account, restartPolicy and args. */}}
{{- define "rebalance.pod" -}}
{{- $values := .root.Values -}}
metadata:
  {{- include "rebalance.labels" .root | nindent 2 }}
    app.kubernetes.io/component: {{ .component }}
  annotations:
    rebalance/evict: "false"
    {{- if eq .restartPolicy "Always" }}
    checksum/policy: {{ include "rebalance.policy" .root | sha256sum }}
    {{- end }}
spec:
  serviceAccountName: {{ .account }}
  restartPolicy: {{ .restartPolicy }}
  terminationGracePeriodSeconds: 60 # to lift the fences and report
  enableServiceLinks: false
  priorityClassName: {{ $values.priorityClassName | default (printf "%s-run" .root.Release.Name) }}
  {{- with $values.nodeSelector }}
  nodeSelector: {{ toJson . }}
  {{- end }}
  {{- with $values.tolerations }}
  tolerations: {{ toJson . }}
  {{- end }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ . }}
    {{- end }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    {{- if and (ne (toString $values.fixedUser) "false") (not (.root.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    {{- end }}
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: rebalance
      {{- with $values.image }}
      image: {{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.root.Chart.AppVersion }}{{ end }}
      {{- end }}
      args:
        {{- toYaml .args | nindent 8 }}
      {{- if eq .restartPolicy "Never" }}
      env: # so that a run counts its own pod's room as about to be free
        - name: REBALANCE_POD_UID
          valueFrom:
            fieldRef:
              fieldPath: metadata.uid
      {{- end }}
      resources:
        {{- toYaml $values.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - {name: policy, mountPath: /etc/rebalance, readOnly: true}
        - {name: tmp, mountPath: /tmp}
        {{- range $values.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
  volumes:
    - name: policy
      configMap:
        name: {{ .root.Release.Name }}-policy
    - name: tmp
      emptyDir:
        sizeLimit: 256Mi
    {{- range $values.extraVolumes }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
