{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "arcfold.fullname" . }}
  namespace: {{ include "arcfold.namespace" . | quote }}
  labels:
    {{- include "arcfold.labels" (list . .Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    {{- include "arcfold.rolesSelector" . | nindent 4 }}
  podMetricsEndpoints:
    - port: metrics
      path: /metrics
      interval: {{ .Values.podMonitor.interval }}
      # Or the scale set's namespace would give way to the controller's.
      honorLabels: true
      # ARC's sample dashboard selects by the labels of listener pods, which arcfold does not have.
      metricRelabelings:
        {{- range list "name" "namespace" }}
        - sourceLabels: [__name__, name, {{ . }}]
          regex: gha_(?:[a-z]+_(?:jobs|runners)(?:_total)?|job_.+);.+;(.+)
          targetLabel: actions_github_com_scale_set_{{ . }}
        {{- end }}
{{- end }}
