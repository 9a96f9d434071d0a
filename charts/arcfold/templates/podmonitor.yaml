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
{{- end }}
