{{/* A role and its binding. Takes the root, a name, a namespace (empty for all) and the rules as YAML. */}}
{{- define "arcfold.grant" -}}
{{- $root := index . 0 }}
{{- $namespace := index . 2 }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" (index . 1) "labels" (include "arcfold.labels" (list $root) | fromYaml) }}
{{- if $namespace }}
{{- $_ := set $metadata "namespace" (toString $namespace) }}
{{- end }}
{{- with index . 3 | trim }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }} }
subjects:
  - kind: ServiceAccount
    name: {{ include "arcfold.account" $root }}
    namespace: {{ include "arcfold.namespace" $root | quote }}
{{- end }}
{{- end }}

{{/* Creating pods and reading Secrets are not here: each scale set's release grants them in its own namespace. */}}
{{- define "arcfold.servingRules" -}}
- apiGroups: [actions.github.com]
  resources: [autoscalingrunnersets]
  verbs: [get, list, watch, patch{{ if eq (get (.Values.settings | default dict) "on-version-mismatch" | toString | lower) "delete" }}, delete{{ end }}]
- apiGroups: [actions.github.com]
  resources: [ephemeralrunnersets, ephemeralrunners]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [actions.github.com]
  resources: [autoscalingrunnersets/status, ephemeralrunnersets/status, ephemeralrunners/status]
  verbs: [patch]
# An owner reference that blocks its owner's deletion needs this.
- apiGroups: [actions.github.com]
  resources: [autoscalingrunnersets/finalizers, ephemeralrunnersets/finalizers, ephemeralrunners/finalizers]
  verbs: [update]
- apiGroups: [actions.github.com]
  resources: [autoscalinglisteners]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
# The last steps of a scale set's teardown come after its own RoleBinding has gone.
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [list]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings]
  verbs: [list]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles]
  verbs: [list, patch]
{{- end }}

{{- define "arcfold.homeRules" -}}
- apiGroups: [actions.github.com]
  resources: [autoscalinglisteners]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [actions.github.com]
  resources: [autoscalinglisteners/status]
  verbs: [patch]
{{- if .Values.rbac.takeover }}
- apiGroups: [""]
  resources: [pods, secrets, serviceaccounts]
  verbs: [delete]
{{- end }}
{{- if .Values.rbac.optional.events }}
# For Events about a scale set whose namespace is being deleted.
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
{{- end }}
{{- end }}

{{/* Takes the watched namespace. The heartbeat makes this Role its owner, and so goes on an uninstall or a rollback. */}}
{{- define "arcfold.heartbeatRules" -}}
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: [{{ list "arcfold-heartbeat" (toString .) | compact | join "-" }}]
  verbs: [get, patch]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [create]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles]
  verbs: [list]
{{- end }}

{{- define "arcfold.optionalRules" -}}
{{- if .events }}
# Listing finds causes that show only in a pod's Events.
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch, list]
{{- end }}
{{- if .podLogs }}
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
{{- end }}
{{- if .patchPods }}
- apiGroups: [""]
  resources: [pods]
  verbs: [patch]
{{- end }}
{{- if .podDisruptionBudgets }}
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, create, patch, delete]
{{- end }}
{{- end }}

{{- define "arcfold.nodeRules" -}}
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
{{- end }}
