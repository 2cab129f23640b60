{{- /* A role for the operator and its binding: cluster-wide, unless a namespace is given. */}}
{{- define "weir.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name "labels" (include "weir.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- include .rules .root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "weir.operator" .root }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}

{{- define "weir.flowRules" -}}
- apiGroups: [weir.dev]
  resources: [integrationflows, messagebrokers, retrypolicies]
  verbs: [get, list, watch]
- apiGroups: [weir.dev]
  resources: [integrationflows/status, messagebrokers/status, retrypolicies/status]
  verbs: [patch]
- apiGroups: [weir.dev]
  resources: [integrationflows/finalizers]
  verbs: [update]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [configmaps, services]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [gateway.networking.k8s.io]
  resources: [httproutes]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, create, patch, delete]
# Only an Event says which Secret a pod is waiting for.
- apiGroups: [""]
  resources: [events]
  verbs: [list, watch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
{{- end }}

{{- define "weir.nodeRules" -}}
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
{{- end }}

{{- define "weir.leaseRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "weir.operator" . }}]
  verbs: [get, update, patch]
{{- end }}

{{- $name := include "weir.operator" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "weir.labels" . | nindent 4 }}
{{- include "weir.grant" (dict "root" . "name" (print $name "-nodes") "rules" "weir.nodeRules") }}
{{- include "weir.grant" (dict "root" . "name" (print $name "-lease") "rules" "weir.leaseRules" "namespace" .Release.Namespace) }}
{{- range .Values.watchNamespaces | default (list "") }}
{{- include "weir.grant" (dict "root" $ "name" $name "rules" "weir.flowRules" "namespace" .) }}
{{- end }}
