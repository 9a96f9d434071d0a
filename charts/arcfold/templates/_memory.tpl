{{/* Sizes are in MiB. With --reuse-values, values that an earlier chart lacked are absent, and have no default. */}}

{{/* The total for all logs, or nothing for no limit. */}}
{{- define "arcfold.retentionTotal" -}}
{{- $retention := .Values.retention }}
{{- $log := include "arcfold.mebibytes" (list "retention.size" $retention.size) }}
{{- if not (or (kindIs "invalid" $retention.total) (eq (toString $retention.total) "")) }}
{{- $total := include "arcfold.mebibytes" (list "retention.total" $retention.total) }}
{{- if or (eq $total "0") (regexMatch "^[0-9]{1,4}$" (toString $retention.total)) }}
{{- fail (printf "retention.total: %v is too small; write it like 768Mi or 1Gi" $retention.total) }}
{{- end }}
{{- $total }}
{{- else if .Values.redis.external.secretName }}
{{- else if $retention.scaleSets }}
{{- mul $log $retention.scaleSets }}
{{- else }}
{{- /* The default gives way to a small volume or memory limit, by undoing the margins that follow from it. */}}
{{- $max := 1216 }}
{{- if .Values.redis.persistence.enabled }}
{{- $max = min $max (div (include "arcfold.mebibytes" (list "redis.persistence.size" .Values.redis.persistence.size)) 3) }}
{{- end }}
{{- with ((.Values.redis.resources).limits).memory }}
{{- $max = min $max (div (mul 2 (include "arcfold.mebibytes" (list "redis.resources.limits.memory" .))) 3) }}
{{- end }}
{{- max (div (mul 2 (sub $max 64)) 3) (mul 3 $log) }}
{{- end }}
{{- end }}

{{/* The maxmemory that the retention needs. Logs overshoot between cuts; the rest is for leases and queues. */}}
{{- define "arcfold.redisMemory" -}}
{{- $log := include "arcfold.mebibytes" (list "retention.size" .Values.retention.size) }}
{{- $logs := max (include "arcfold.retentionTotal" .) (mul $log (.Values.retention.scaleSets | default 0)) }}
{{- /* That margin also holds the job history, at its default size of a sixth of the total. */}}
{{- $history := get (.Values.settings | default dict) "history-size" | default 0 | list "settings.history-size" | include "arcfold.mebibytes" }}
{{- add 64 (div (mul 3 $logs) 2) (max 0 (sub $history (div $logs 6))) }}
{{- end }}

{{/* Redis's `max` memory, its container's default `limit`, and the `room` that its files may take when loaded. */}}
{{- define "arcfold.redisSizes" -}}
{{- $max := include "arcfold.redisMemory" . | int64 }}
{{- $given := ((.Values.redis.resources).limits).memory }}
{{- $limit := $given | default 0 | list "redis.resources.limits.memory" | include "arcfold.mebibytes" | int64 }}
{{- /* Only a running Redis can be trimmed, so it keeps the last upgrade's memory, unless the user's limit forbids. */}}
{{- $before := (include "arcfold.redisAskedBefore" . | fromYaml).memory | default 0 | int64 }}
{{- if or (not $given) (gt $limit $before) }}
{{- $max = max $max $before }}
{{- end }}
{{- /* Above maxmemory, for the pages that are copied while the append-only file is rewritten. */}}
{{- $limit = $limit | default (div (mul 3 $max) 2) }}
{{- dict "max" $max "limit" $limit "room" (max $max (div (mul 4 $limit) 5)) | toYaml }}
{{- end }}

{{- define "arcfold.redisAsked" -}}
memory: {{ include "arcfold.redisMemory" . }}
size: {{ include "arcfold.mebibytes" (list "redis.persistence.size" (.Values.redis.persistence.size | default 0)) }}
class: {{ .Values.redis.persistence.storageClass | default "" | quote }}
{{- end }}

{{/* The same of the installed release, with its StatefulSet's `name`. Empty if there is none, or no cluster. */}}
{{- define "arcfold.redisAskedBefore" -}}
{{- $home := include "arcfold.namespace" . }}
{{- $asked := dict }}
{{- with lookup "apps/v1" "StatefulSet" $home (include "arcfold.redis" .) }}
{{- $_ := set $asked "name" .metadata.name }}
{{- $flags := (first .spec.template.spec.containers).args | join " " }}
{{- $_ := set $asked "memory" (regexFind "--maxmemory [0-9]+mb" $flags | regexFind "[0-9]+" | int64) }}
{{- range .spec.volumeClaimTemplates }}
{{- $_ := set $asked "size" (include "arcfold.mebibytes" (list "the claim template" .spec.resources.requests.storage) | int64) }}
{{- $_ := set $asked "class" (.spec.storageClassName | default "") }}
{{- $_ := set $asked "makesClaim" true }}
{{- end }}
{{- end }}
{{- with (lookup "apps/v1" "StatefulSet" $home (include "arcfold.redisStatefulSet" .)).metadata }}
{{- $asked = set (get (.annotations | default dict) "arcfold/asked" | default "{}" | fromJson) "name" .name }}
{{- end }}
{{- toYaml $asked }}
{{- end }}
