{{- if not .Values.redis.external.secretName }}
{{- $redis := .Values.redis }}
{{- $name := include "arcfold.redis" . }}
{{- $home := include "arcfold.namespace" . }}
{{- $selector := merge (dict "app.kubernetes.io/component" "redis") (include "arcfold.selector" . | fromYaml) }}
{{- $labels := include "arcfold.labels" (list . $selector) | fromYaml }}
{{- $metadata := dict "name" $name "namespace" $home "labels" $labels | toYaml | nindent 2 }}
{{- $memory := include "arcfold.redisSizes" . | fromYaml }}
{{- $resources := dict
  "requests" (dict "cpu" "100m" "memory" (printf "%dMi" (min 256 $memory.max)))
  "limits" (dict "memory" (printf "%dMi" (int64 $memory.limit)))
}}
{{- $resources = mergeOverwrite $resources ($redis.resources | default dict) }}
{{- /* CRI-O refuses a short name, and --reuse-values brings this one along. */}}
{{- $repository := eq $redis.image.repository "redis" | ternary "docker.io/library/redis" $redis.image.repository }}
{{- $image := printf "%s:%v" $repository $redis.image.tag }}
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
metadata:
  name: {{ include "arcfold.redisStatefulSet" . }}
  namespace: {{ $home | quote }}
  labels: {{ toJson $labels }}
  annotations:
    # What these values ask for. The next upgrade reads it to see what changes.
    arcfold/asked: {{ include "arcfold.redisAsked" . | fromYaml | toJson | quote }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  # With OrderedReady, a pod that is not ready is never replaced, so that no rollback would heal it.
  podManagementPolicy: Parallel
  {{- if semverCompare ">=1.35.0-0 <1.35.4-0" .Capabilities.KubeVersion.Version }}
  # These versions count the broken pod against the default of 1, and then leave it too.
  updateStrategy: { type: RollingUpdate, rollingUpdate: { maxUnavailable: 2 } }
  {{- end }}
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
      # Helm makes one StatefulSet before it deletes the other. Every node has the same value for this key, so
      # the scheduler holds back either's pod until the other's is gone.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/os
              labelSelector:
                matchLabels: {{ toJson $selector }}
      securityContext: {{ toJson $redis.podSecurityContext }}
      {{- if and $redis.persistence.enabled (ne (toString $redis.checkFiles) "false") }}
      initContainers:
        - name: check-files
          image: {{ quote $image }}
          imagePullPolicy: {{ $redis.image.pullPolicy }}
          command:
            - sh
            - -c
            - |
              {{- .Files.Get "check-files.sh" | trim | nindent 14 }}
          args: [check-files, /data, "{{ mul $memory.room 1048576 }}"]
          resources: {{ toJson $resources }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      {{- end }}
      containers:
        - name: redis
          image: {{ quote $image }}
          imagePullPolicy: {{ $redis.image.pullPolicy }}
          command: [redis-server]
          args:
            - --requirepass
            - $(REDISCLI_AUTH)
            - --maxmemory
            - {{ int64 $memory.max }}mb
            - --maxmemory-policy
            - noeviction
            - --dir
            - /data
            - --save
            - ""
            - --appendonly
            - "yes"
            {{- if (.Values.console).enabled }}
            # Without -@dangerous, @connection would let it pause the server and end others' connections.
            {{- range list "--user" "reader" "on" ">$(READER_PASSWORD)" "%R~arcfold:*" "+@read" "+@connection" "-@dangerous" "+time" }}
            - {{ quote . }}
            {{- end }}
            {{- end }}
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: { name: {{ $redis.passwordSecret | default $name | quote }}, key: password }
            {{- if (.Values.console).enabled }}
            - name: READER_PASSWORD
              valueFrom:
                secretKeyRef: { name: {{ include "arcfold.readerSecret" . | quote }}, key: password }
            {{- end }}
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
          resources: {{ toJson $resources }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            - { name: data, mountPath: /data }
      volumes:
        {{- if $redis.persistence.enabled }}
        - { name: data, persistentVolumeClaim: { claimName: {{ include "arcfold.redisClaim" . }} } }
        - { name: tmp, emptyDir: {} }
        {{- else }}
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
        {{- if (.Values.console).enabled }}
        - podSelector:
            matchLabels: {{ merge (dict "app.kubernetes.io/component" "console") (include "arcfold.selector" . | fromYaml) | toJson }}
        {{- end }}
      ports:
        - { protocol: TCP, port: 6379 }
{{- end }}
{{- end }}
