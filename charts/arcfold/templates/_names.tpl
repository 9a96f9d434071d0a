{{- define "arcfold.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{/* Takes the root and a base name. */}}
{{- define "arcfold.qualified" -}}
{{- $root := index . 0 }}
{{- $base := $root.Values.nameOverride | default (index . 1) }}
{{- $joined := contains $base $root.Release.Name | ternary $root.Release.Name (printf "%s-%s" $root.Release.Name $base) }}
{{- $root.Values.fullnameOverride | default $joined }}
{{- end }}

{{/* With "-redis", this must fit the 52 characters that a StatefulSet's name may have. */}}
{{- define "arcfold.fullname" -}}
{{ include "arcfold.qualified" (list . "arcfold") | trunc 46 | trimSuffix "-" }}
{{- end }}

{{/* Named as by ARC's chart, because the RoleBinding of every installed scale set names this account. */}}
{{- define "arcfold.account" -}}
{{ .Values.serviceAccount.name | default (include "arcfold.qualified" (list . "gha-rs-controller") | trunc 63 | trimSuffix "-") }}
{{- end }}

{{- define "arcfold.redis" -}}
{{ include "arcfold.fullname" . }}-redis
{{- end }}

{{/*
Earlier releases have a StatefulSet named as the Service. Its claim template and its OrderedReady policy cannot be
changed, so this one has another name, and replaces it.
*/}}
{{- define "arcfold.redisStatefulSet" -}}
{{ include "arcfold.fullname" . | trunc 42 | trimSuffix "-" }}-log-redis
{{- end }}

{{/* As that earlier StatefulSet names it, so that its volume is kept on an upgrade and on a rollback. */}}
{{- define "arcfold.redisClaim" -}}
data-{{ include "arcfold.redis" . }}-0
{{- end }}

{{- define "arcfold.selector" -}}
app.kubernetes.io/name: arcfold
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "arcfold.rolesSelector" -}}
matchLabels:
  {{- include "arcfold.selector" . | nindent 2 }}
matchExpressions:
  - { key: app.kubernetes.io/component, operator: In, values: [watch, listen, work] }
{{- end }}

{{/* Takes the root, and then maps of further labels, the strongest last. */}}
{{- define "arcfold.labels" -}}
{{- $root := first . }}
{{- $own := include "arcfold.selector" $root | fromYaml }}
{{- $_ := set $own "app.kubernetes.io/version" $root.Chart.AppVersion }}
{{- $_ := set $own "app.kubernetes.io/managed-by" $root.Release.Service }}
{{- $_ := set $own "helm.sh/chart" (printf "arcfold-%s" $root.Chart.Version | replace "+" "_") }}
{{- $all := dict }}
{{- range $labels := concat (list $root.Values.labels $own) (rest .) }}
{{- range $key, $value := $labels }}
{{- $_ := set $all $key (toString $value) }}
{{- end }}
{{- end }}
{{- toYaml $all }}
{{- end }}
