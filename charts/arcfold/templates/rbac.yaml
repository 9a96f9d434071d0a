{{- if .Values.rbac.create }}
{{- $home := include "arcfold.namespace" . }}
{{- $watched := .Values.flags.watchSingleNamespace | default "" }}
{{- /* With the namespace, so that releases of one name in two namespaces do not collide. */}}
{{- $name := printf "%s-%s" (include "arcfold.fullname" .) $home }}
{{- include "arcfold.grant" (list . (printf "%s-listeners" $name) $home (include "arcfold.homeRules" .)) }}
{{- include "arcfold.grant" (list . (printf "%s-heartbeat" $name) $home (include "arcfold.heartbeatRules" $watched)) }}
{{- include "arcfold.grant" (list . $name $watched (include "arcfold.servingRules" .)) }}
{{- if .Values.rbac.optional.nodes }}
{{- include "arcfold.grant" (list . (printf "%s-nodes" $name) "" (include "arcfold.nodeRules" .)) }}
{{- end }}
{{- range .Values.rbac.optional.namespaces | default (list $watched) | uniq }}
{{- include "arcfold.grant" (list $ (printf "%s-optional" $name) . (include "arcfold.optionalRules" $.Values.rbac.optional)) }}
{{- end }}
{{- end }}
