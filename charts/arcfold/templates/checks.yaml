{{- /* Renders nothing: it refuses values that cannot work, before anything is changed. */}}
{{- if contains "gha-runner-scale-set-controller" .Values.image.repository }}
{{- fail "image.repository names ARC's image: set image.repository and image.tag to your build of arcfold's Dockerfile" }}
{{- end }}
{{- if and (not .Values.serviceAccount.create) (not .Values.serviceAccount.name) }}
{{- fail "serviceAccount.create is false: set serviceAccount.name to the account to keep" }}
{{- end }}
{{- if eq (include "arcfold.account" .) "default" }}
{{- fail "serviceAccount.name cannot be default, whose rights every pod of the namespace has: choose another name" }}
{{- end }}
{{- if and (not (kindIs "invalid" .Values.retention.scaleSets)) (lt (int .Values.retention.scaleSets) 1) }}
{{- fail "retention.scaleSets must be 1 or more: give the number of full logs to make room for, or set retention.total instead" }}
{{- end }}
{{- /* Rights, ports and Redis's memory follow from these, so the chart must know them. */}}
{{- range $flag, $value := dict
  "namespace" "namespaceOverride"
  "watch-single-namespace" "flags.watchSingleNamespace"
  "watch-namespace" "flags.watchSingleNamespace"
  "redis-url" "redis.external.secretName"
  "retention-size" "retention.size"
  "retention-total" "retention.total"
  "metrics-addr" "metrics.controllerManagerAddr"
  "health-probe-bind-address" "flags.healthProbeBindAddress"
}}
{{- if hasKey ($.Values.settings | default dict) $flag }}
{{- fail (printf "settings.%s is set by the chart: use %s" $flag $value) }}
{{- end }}
{{- end }}
{{- if not .Values.redis.external.secretName }}
{{- $needed := include "arcfold.redisMemory" . | int }}
{{- with ((.Values.redis.resources).limits).memory }}
{{- if le (include "arcfold.mebibytes" (list "redis.resources.limits.memory" .) | int) $needed }}
{{- fail (printf "redis.resources.limits.memory must exceed the %dMi that the retention needs: raise it, or lower retention.size, retention.total, retention.scaleSets or settings.history-size" $needed) }}
{{- end }}
{{- end }}
{{- end }}
