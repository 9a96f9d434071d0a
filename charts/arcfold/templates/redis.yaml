{{- if not .Values.redis.external.secretName }}
{{- $redis := .Values.redis }}
{{- $name := include "arcfold.redis" . }}
{{- $home := include "arcfold.namespace" . }}
{{- $selector := merge (dict "app.kubernetes.io/component" "redis") (include "arcfold.selector" . | fromYaml) }}
{{- $labels := include "arcfold.labels" (list . $selector) | fromYaml }}
{{- $metadata := dict "name" $name "namespace" $home "labels" $labels | toYaml | nindent 2 }}
{{- $memory := include "arcfold.redisMemory" . }}
{{- /* Above maxmemory, for the pages that are copied while the append-only file is rewritten. */}}
{{- $resources := dict
  "requests" (dict "cpu" "100m" "memory" (printf "%dMi" (min 256 $memory)))
  "limits" (dict "memory" (printf "%dMi" (div (mul 3 $memory) 2)))
}}
{{- if not $redis.passwordSecret }}
apiVersion: v1
kind: Secret
metadata: {{- $metadata }}
data:
  password: {{ ((lookup "v1" "Secret" $home $name).data).password | default (randAlphaNum 40 | b64enc) }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- $metadata }}
spec:
  selector: {{ toJson $selector }}
  ports:
    - { name: redis, port: 6379 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- $metadata }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      # Without the chart's version, so that an upgrade of arcfold does not restart Redis.
      labels:
        {{- omit $labels "app.kubernetes.io/version" "helm.sh/chart" | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      securityContext: {{ toJson $redis.podSecurityContext }}
      containers:
        - name: redis
          image: {{ printf "%s:%v" $redis.image.repository $redis.image.tag | quote }}
          imagePullPolicy: {{ $redis.image.pullPolicy }}
          command: [redis-server]
          args:
            - --requirepass
            - $(REDISCLI_AUTH)
            - --maxmemory
            - {{ $memory }}mb
            - --maxmemory-policy
            - noeviction
            - --dir
            - /data
            - --save
            - ""
            - --appendonly
            - "yes"
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: { name: {{ $redis.passwordSecret | default $name | quote }}, key: password }
          ports:
            - { name: redis, containerPort: 6379 }
          livenessProbe:
            tcpSocket: { port: redis }
            initialDelaySeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping]
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ mergeOverwrite $resources ($redis.resources | default dict) | toJson }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            - { name: data, mountPath: /data }
  {{- if $redis.persistence.enabled }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $redis.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote $redis.persistence.size }} }
  {{- else }}
      volumes:
        - { name: data, emptyDir: {} }
  {{- end }}
{{- if $redis.networkPolicy }}
---
# Whoever can write to Redis can make a worker create pods, and runners run strangers' code.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- $metadata }}
spec:
  podSelector:
    matchLabels: {{ toJson $selector }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            {{- include "arcfold.rolesSelector" . | nindent 12 }}
      ports:
        - { protocol: TCP, port: 6379 }
{{- end }}
{{- end }}
