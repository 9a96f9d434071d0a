{{- define "arcfold.readerSecret" -}}
{{ .Values.console.passwordSecret | default (printf "%s-console" (include "arcfold.fullname" .)) }}
{{- end }}

{{/* No Secret and no pod log: whoever reaches the console needs no login. */}}
{{- define "arcfold.consoleRules" -}}
- apiGroups: [actions.github.com]
  resources: [autoscalingrunnersets, autoscalinglisteners, ephemeralrunnersets, ephemeralrunners]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [list]
{{- end }}

{{- define "arcfold.consoleHomeRules" -}}
- apiGroups: [actions.github.com]
  resources: [autoscalinglisteners]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
# The controller's heartbeat is on a ServiceAccount.
- apiGroups: [""]
  resources: [events, serviceaccounts]
  verbs: [list]
{{- end }}

{{- /* With --reuse-values from a chart that had no console, none of its defaults is there. */}}
{{- if (.Values.console).enabled }}
{{- $values := .Values }}
{{- $console := $values.console }}
{{- $name := printf "%s-console" (include "arcfold.fullname" .) }}
{{- $home := include "arcfold.namespace" . }}
{{- $watched := $values.flags.watchSingleNamespace | default "" | toString }}
{{- $selector := merge (dict "app.kubernetes.io/component" "console") (include "arcfold.selector" . | fromYaml) }}
{{- $labels := include "arcfold.labels" (list . $selector) | fromYaml }}
{{- $metadata := dict "name" $name "namespace" $home "labels" $labels | toYaml | nindent 2 }}
{{- $external := $console.externalRedis | default dict }}
{{- $hosts := $console.hosts | default list }}
{{- $resources := dict "requests" (dict "cpu" "50m" "memory" "192Mi") "limits" (dict "memory" "1Gi") }}
{{- $port := 8088 }}

{{- if not (kindIs "slice" $hosts) }}
{{- fail "console.hosts must be a list, such as [ci.example.com]" }}
{{- end }}
{{- range $hosts }}
{{- if not (regexMatch "^[\\w-]+(\\.[\\w-]+)*$" (toString .)) }}
{{- fail (printf "console.hosts: %q is not a host name; write it like ci.example.com, with no scheme, port or *" (toString .)) }}
{{- end }}
{{- end }}
{{- if and $hosts (not $console.allowFrom) }}
{{- fail "console.hosts opens a console with no login to the cluster's network, where runners run strangers' code: name your proxy's pods in console.allowFrom" }}
{{- end }}
{{- if and $values.redis.external.secretName (not $external.secretName) }}
{{- fail "the console does not get the controller's Redis login: set console.externalRedis.secretName to a Secret with the URL of a user who may only read (docs/redis.md)" }}
{{- end }}
{{- if and $values.redis.passwordSecret (not $values.redis.external.secretName) (has ($console.passwordSecret | default "") (list "" $values.redis.passwordSecret)) }}
{{- fail "redis.passwordSecret is set, so set console.passwordSecret too: another Secret, whose key `password` holds letters and digits" }}
{{- end }}
{{- if eq $name (include "arcfold.account" .) }}
{{- fail (printf "serviceAccount.name cannot be %s, which is the console's account: choose another name" $name) }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- $metadata }}
{{- if $values.rbac.create }}
{{- /* With the namespace, so that releases of one name in two namespaces do not collide. */}}
{{- range list (list (printf "%s-%s" $name $home) $watched "arcfold.consoleRules") (list (printf "%s-%s-home" $name $home) $home "arcfold.consoleHomeRules") }}
{{- $kind := empty (index . 1) | ternary "ClusterRole" "Role" }}
{{- $about := dict "name" (index . 0) "labels" $labels }}
{{- with index . 1 }}
{{- $_ := set $about "namespace" . }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $about }}
rules:
  {{- include (index . 2) $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $about }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $about.name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $home }} }
{{- end }}
{{- end }}
{{- if not (or $values.redis.external.secretName $console.passwordSecret) }}
---
apiVersion: v1
kind: Secret
metadata: {{- $metadata }}
data:
  password: {{ ((lookup "v1" "Secret" $home $name).data).password | default (randAlphaNum 40 | b64enc) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- $metadata }}
spec:
  replicas: 1
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ toJson $labels }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: true
      # A Service named arcfold-… would otherwise add variables that look like settings.
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      securityContext: {{ toJson $values.podSecurityContext }}
      containers:
        - name: console
          image: {{ printf "%s:%v" $values.image.repository ($values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          command: [arcfold]
          args:
            - console
            - --listen={{ if not $hosts }}127.0.0.1{{ end }}:{{ $port }}
            {{- range $hosts }}
            - --allowed-host={{ . }}
            {{- end }}
            {{- range $flag, $value := dict "log-level" $values.flags.logLevel "log-format" $values.flags.logFormat }}
            {{- with $value }}
            - --{{ $flag }}={{ . }}
            {{- end }}
            {{- end }}
          # Variables rather than flags, so that commands run by `kubectl exec` get them too.
          env:
            - { name: ARCFOLD_NAMESPACE, value: {{ quote $home }} }
            {{- with $watched }}
            - { name: ARCFOLD_WATCH_SINGLE_NAMESPACE, value: {{ quote . }} }
            {{- end }}
            {{- if $values.redis.external.secretName }}
            - name: REDIS_URL
              valueFrom:
                secretKeyRef: { name: {{ quote $external.secretName }}, key: {{ $external.key | default "url" | quote }} }
            {{- else }}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: {{ include "arcfold.readerSecret" . | quote }}, key: password }
            - { name: REDIS_URL, value: "redis://reader:$(REDIS_PASSWORD)@{{ include "arcfold.redis" . }}.{{ $home }}.svc:6379/0" }
            {{- end }}
          ports:
            - { name: http, containerPort: {{ $port }} }
          # From inside the pod, since the kubelet cannot reach its loopback.
          {{- $probe := list "python" "-I" "-S" "-c" (printf "import http.client as h; c = h.HTTPConnection('127.0.0.1', %d); c.request('GET', '/healthz'); assert c.getresponse().status == 200" $port) }}
          readinessProbe:
            exec: { command: {{ toJson $probe }} }
            timeoutSeconds: 5
          livenessProbe:
            exec: { command: {{ toJson $probe }} }
            initialDelaySeconds: 60
            periodSeconds: 30
            timeoutSeconds: 20
          resources: {{ mergeOverwrite $resources ($console.resources | default dict) | toJson }}
          securityContext: {{ toJson $values.securityContext }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
{{- if $hosts }}
---
apiVersion: v1
kind: Service
metadata: {{- $metadata }}
spec:
  selector: {{ toJson $selector }}
  ports:
    - { name: http, port: {{ $port }} }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- $metadata }}
spec:
  podSelector:
    matchLabels: {{ toJson $selector }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ toJson $console.allowFrom }}
      ports:
        - { protocol: TCP, port: {{ $port }} }
{{- end }}
{{- end }}
