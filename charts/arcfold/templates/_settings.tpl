{{/* A Kubernetes quantity of bytes, in whole MiB, rounded up. Takes the value's name and the quantity. */}}
{{- define "arcfold.mebibytes" -}}
{{- $given := index . 1 }}
{{- $text := kindIs "float64" $given | ternary (int64 $given) $given | toString }}
{{- if or (regexMatch "^[0-9.]{1,9}m$" $text) (not (regexMatch "^[0-9]+(\\.[0-9]+)?([eE][0-9]+|[mkMGTPE]|[KMGTPE]i)?$" $text)) }}
{{- fail (printf "%s: %q is not a size; write it like 256Mi or 1Gi" (index . 0) $text) }}
{{- end }}
{{- /* The API server stores 1.1Gi in thousandths of a byte. */}}
{{- $units := dict "m" 1e-3 "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "E" 1e18 "Ki" 0x1p10 "Mi" 0x1p20 "Gi" 0x1p30 "Ti" 0x1p40 "Pi" 0x1p50 "Ei" 0x1p60 }}
{{- divf (mulf (regexFind "^[0-9.]+([eE][0-9]+)?" $text | float64) (get $units (regexFind "[A-Za-z]*$" $text))) 1048576 | ceil | int64 }}
{{- end }}

{{/* The port of an address, or nothing if it is off. Takes the value's name and the address. */}}
{{- define "arcfold.port" -}}
{{- $address := index . 1 | default "0" | toString }}
{{- if ne $address "0" }}
{{- regexFind ":[1-9][0-9]{0,4}$" $address | trimPrefix ":" | required (printf "%s: %q is not an address; write it like \":8080\", or \"0\" for off" (index . 0) $address) }}
{{- end }}
{{- end }}

{{/* Whoever had only the metrics of ARC's listeners turned on still gets them. */}}
{{- define "arcfold.metricsAddress" -}}
{{- $metrics := .Values.metrics | default dict }}
{{- $wanted := list $metrics.controllerManagerAddr $metrics.listenerAddr (.Values.podMonitor.enabled | ternary ":8080" "") }}
{{- without (compact $wanted) "0" | first | default "" }}
{{- end }}

{{/* The values of ARC's chart that are set and have no effect, as a list of {value, flag, given, why}. */}}
{{- define "arcfold.idleValues" -}}
{{- $flags := .Values.flags }}
{{- $metrics := .Values.metrics | default dict }}
{{- $oneEndpoint := "listeners have no pods; each role serves all its metrics at /metrics of one address" }}
{{- range list
  (list "flags.runnerMaxConcurrentReconciles" "runner-max-concurrent-reconciles" $flags.runnerMaxConcurrentReconciles "commands run in parallel; raise roles.work.replicas for more")
  (list "flags.updateStrategy" "update-strategy" $flags.updateStrategy "an edit replaces idle runners at once, and busy ones count toward maxRunners")
  (list "flags.k8sClientRateLimiterBurst" "k8s-client-rate-limiter-burst" $flags.k8sClientRateLimiterBurst "the burst is one second of flags.k8sClientRateLimiterQPS")
  (list "flags.rateLimiter.name" "workqueue-rate-limiter" ($flags.rateLimiter).name "there is no work queue; each failed call has its own back-off")
  (list "pprof.addr" "pprof-addr" (.Values.pprof).addr "pprof profiles Go programs, and arcfold is written in Python")
  (list "metrics.listenerAddr" "listener-metrics-addr" (eq (toString $metrics.listenerAddr) (include "arcfold.metricsAddress" .) | ternary "" $metrics.listenerAddr) $oneEndpoint)
  (list "metrics.listenerEndpoint" "listener-metrics-endpoint" (eq (toString $metrics.listenerEndpoint) "/metrics" | ternary "" $metrics.listenerEndpoint) $oneEndpoint)
}}
{{- if index . 2 }}
- {{ dict "value" (index . 0) "flag" (index . 1) "given" (index . 2) "why" (index . 3) | toJson }}
{{- end }}
{{- end }}
{{- end }}

{{/* The flags that every role gets. Those without effect are passed too, since only Helm itself shows notes. */}}
{{- define "arcfold.flags" -}}
{{- $flags := .Values.flags }}
{{- $given := dict
  "log-level" $flags.logLevel
  "log-format" $flags.logFormat
  "api-qps" $flags.k8sClientRateLimiterQPS
  "exclude-label-propagation-prefix" $flags.excludeLabelPropagationPrefixes
  "health-probe-bind-address" $flags.healthProbeBindAddress
  "metrics-addr" (include "arcfold.metricsAddress" .)
  "job-metrics-by-set" (.Values.podMonitor.enabled | ternary "true" "")
  "retention" .Values.retention.time
  "retention-size" (printf "%sMi" (include "arcfold.mebibytes" (list "retention.size" .Values.retention.size)))
}}
{{- $pools := list }}
{{- range $name, $size := .Values.sharedPools }}
{{- if not (regexMatch "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?=[0-9]{1,6}$" (printf "%s=%v" $name $size)) }}
{{- fail (printf "sharedPools.%s: give a name of a-z, 0-9 and -, and a size, like {gpu: 8}" $name) }}
{{- end }}
{{- $pools = append $pools (printf "%s=%v" $name $size) }}
{{- end }}
{{- $_ := set $given "shared-pool" $pools }}
{{- range include "arcfold.idleValues" . | fromYamlArray }}
{{- $_ := set $given .flag .given }}
{{- end }}
{{- range $flag, $value := .Values.settings }}
{{- $_ := set $given $flag $value }}
{{- end }}
{{- range $flag, $value := $given }}
{{- range kindIs "slice" $value | ternary $value (list $value) }}
{{- if not (or (kindIs "invalid" .) (eq (toString .) "")) }}
- {{ printf "--%s=%v" $flag . | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
