{{- if .Values.alerts.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "arcfold.fullname" . }}
  namespace: {{ include "arcfold.namespace" . | quote }}
  labels:
    {{- include "arcfold.labels" (list . .Values.alerts.labels) | nindent 4 }}
spec:
  {{- .Files.Get "alerts.yaml" | replace "ARCFOLD_JOB" (printf "%s/%s" (include "arcfold.namespace" .) (include "arcfold.fullname" .)) | nindent 2 }}
{{- end }}
