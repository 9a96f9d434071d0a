{{- $values := .Values }}
{{- $home := include "arcfold.namespace" . }}
{{- $healthPort := include "arcfold.port" (list "flags.healthProbeBindAddress" $values.flags.healthProbeBindAddress) }}
{{- $metricsPort := include "arcfold.port" (list "metrics.controllerManagerAddr" (include "arcfold.metricsAddress" .)) }}
{{- /* ARC's scale-set chart finds the account by these labels, and refuses more than one such Deployment. */}}
{{- $discovery := dict
  "app.kubernetes.io/part-of" "gha-rs-controller"
  "actions.github.com/controller-service-account-name" (include "arcfold.account" .)
  "actions.github.com/controller-service-account-namespace" $home
}}
{{- with $values.flags.watchSingleNamespace }}
{{- $_ := set $discovery "actions.github.com/controller-watch-single-namespace" . }}
{{- end }}
{{- range $role := list "watch" "listen" "work" }}
{{- $own := get $values.roles $role }}
{{- $component := dict "app.kubernetes.io/component" $role "app.kubernetes.io/part-of" "arcfold" }}
{{- $selector := merge (dict "app.kubernetes.io/component" $role) (include "arcfold.selector" $ | fromYaml) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "arcfold.fullname" $ }}-{{ $role }}
  namespace: {{ $home | quote }}
  labels:
    {{- include "arcfold.labels" (list $ $component (eq $role "work" | ternary $discovery dict)) | nindent 4 }}
spec:
  replicas: {{ kindIs "invalid" $own.replicas | ternary $values.replicaCount $own.replicas }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "arcfold.labels" (list $ $component $values.podLabels $selector) | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "arcfold.account" $ }}
      automountServiceAccountToken: true
      # A Service named arcfold-… would otherwise add variables that look like settings.
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- with get $values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      securityContext: {{ toJson $values.podSecurityContext }}
      containers:
        - name: {{ $role }}
          image: {{ printf "%s:%v" $values.image.repository ($values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          command: [arcfold]
          args:
            - {{ $role }}
            {{- include "arcfold.flags" $ | trim | nindent 12 }}
          # Variables rather than flags, so that commands run by `kubectl exec` get them too.
          env:
            - { name: ARCFOLD_NAMESPACE, value: {{ $home | quote }} }
            {{- with $values.flags.watchSingleNamespace }}
            - { name: ARCFOLD_WATCH_SINGLE_NAMESPACE, value: {{ quote . }} }
            {{- end }}
            {{- with include "arcfold.retentionTotal" $ }}
            - { name: ARCFOLD_RETENTION_TOTAL, value: {{ . }}Mi }
            {{- end }}
            {{- if $values.redis.external.secretName }}
            - name: REDIS_URL
              valueFrom:
                secretKeyRef: { name: {{ quote $values.redis.external.secretName }}, key: {{ quote $values.redis.external.key }} }
            {{- else }}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: {{ $values.redis.passwordSecret | default (include "arcfold.redis" $) | quote }}, key: password }
            - { name: REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@{{ include "arcfold.redis" $ }}.{{ $home }}.svc:6379/0" }
            {{- end }}
            {{- with $values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- if or $metricsPort $healthPort }}
          ports:
            {{- if $metricsPort }}
            - { name: metrics, containerPort: {{ $metricsPort }} }
            {{- end }}
            {{- if and $healthPort (ne $healthPort $metricsPort) }}
            - { name: health, containerPort: {{ $healthPort }} }
            {{- end }}
          {{- end }}
          {{- if $healthPort }}
          startupProbe:
            httpGet: { path: /healthz, port: {{ $healthPort }} }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: {{ $healthPort }} }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: {{ $healthPort }} }
            timeoutSeconds: 5
          {{- end }}
          resources: {{ $values.resources | default $own.resources | toJson }}
          securityContext: {{ toJson $values.securityContext }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            {{- with $values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- with $values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
