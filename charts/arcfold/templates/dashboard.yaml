{{- if (.Values.dashboard).enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "arcfold.fullname" . }}-dashboard
  namespace: {{ include "arcfold.namespace" . | quote }}
  labels:
    {{- include "arcfold.labels" (list . .Values.dashboard.labels) | nindent 4 }}
data:
  arcfold.json: {{ .Files.Get "dashboards/arcfold.json" | quote }}
{{- end }}
