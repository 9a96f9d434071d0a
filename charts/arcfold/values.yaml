# The values of ARC's controller chart keep their names. docs/install.md lists those that have no effect.

image:
  # Build it from the Dockerfile, and push it to your registry.
  repository: arcfold
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
labels: {}

# Of each role. One watcher is active and the others stand by; listeners and workers share the scale sets.
replicaCount: 1
# Of each role, in place of its own below.
resources: {}
roles:
  watch:
    replicas: null # default: replicaCount
    resources:
      requests: { cpu: 50m, memory: 128Mi }
      limits: { memory: 512Mi }
  listen:
    replicas: null
    resources:
      requests: { cpu: 50m, memory: 128Mi }
      limits: { memory: 512Mi }
  work:
    replicas: null
    resources:
      requests: { cpu: 250m, memory: 256Mi }
      limits: { memory: 1Gi }

flags:
  logLevel: info
  logFormat: text
  # Serve only this namespace. The chart then grants no cluster-wide right.
  watchSingleNamespace: ""
  excludeLabelPropagationPrefixes: []
  k8sClientRateLimiterQPS: null # default: no limit
  healthProbeBindAddress: ":8081" # "0" turns the probes off

# Places that scale sets share, by their annotation arcfold/pool: {gpu: 8}
sharedPools: {}

# Any other setting of docs/settings.md, by its flag: {start-timeout: 30m}
# The job history is set here too, and the bundled Redis makes room for it: {history: 90d, history-size: 512Mi}
settings: {}

retention:
  time: 1d
  size: 256Mi # of each scale set's log
  # Of all logs together; the largest are trimmed first. The memory of the bundled Redis follows from it.
  total: null # default: 768Mi or three full logs, whichever is more; with your own Redis, no limit
  scaleSets: null # how many full logs the bundled Redis has room for; it sets the default of `total`

metrics:
  controllerManagerAddr: "" # such as ":8080"; default: off, unless podMonitor is enabled

# Both need the Prometheus operator's CRDs.
podMonitor:
  enabled: false
  labels: {}
  interval: 30s
alerts:
  enabled: false
  labels: {}
# A ConfigMap, with the label that Grafana's sidecar looks for.
dashboard:
  enabled: false
  labels: { grafana_dashboard: "1" }

serviceAccount:
  create: true
  annotations: {}
  name: "" # default: the name that ARC's chart gives it, so that an upgrade from that chart keeps it

rbac:
  create: true
  # Delete pods, Secrets and ServiceAccounts in the controller's namespace: those of ARC's listeners.
  takeover: true
  # Jobs run without these. Each adds a feature.
  optional:
    events: true
    podLogs: false
    patchPods: false
    podDisruptionBudgets: false
    nodes: false # always cluster-wide
    namespaces: [] # where the others apply; default: wherever scale sets are served

redis:
  # A Secret that holds the URL of your own Redis. With a name here, none is installed.
  external:
    secretName: ""
    key: url
  # A Secret whose key `password` holds letters and digits. Default: one is generated, and kept on upgrades.
  # Set this where the chart is rendered without the cluster, as Argo CD does.
  passwordSecret: ""
  image:
    repository: docker.io/library/redis
    tag: 8.8.0
    pullPolicy: IfNotPresent
  resources: {} # laid over the defaults, whose memory limit follows from `retention`
  # To change the size or class of an existing volume, see docs/redis.md.
  persistence:
    enabled: true
    size: 5Gi
    storageClass: "" # default: the cluster's
    # Refuse to make a claim that nothing would bind. It takes the right to list StorageClasses and PersistentVolumes.
    checkClass: null # default: on, unless the installer's rights may end at the namespace
  # Drop a history that is too large for the memory limit before Redis starts. It needs `sh` in the image.
  checkFiles: true
  networkPolicy: true
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 999
    runAsGroup: 999
    fsGroup: 999
    seccompProfile: { type: RuntimeDefault }

# The read-only web console. It has no login; see docs/console.md. Turning it on or off restarts the bundled Redis.
console:
  enabled: false
  # The names by which your proxy reaches it. Without any, it listens on loopback, for `kubectl port-forward`.
  hosts: []
  # The NetworkPolicy peers that may connect: your proxy's pods. It is needed with `hosts`.
  allowFrom: []
  # Like redis.passwordSecret, for the user `reader`. Set both or neither.
  passwordSecret: ""
  # With your own Redis: a Secret that holds the URL of a user who may only read.
  externalRedis:
    secretName: ""
    key: url
  resources: {} # laid over requests of 50m and 192Mi, and a limit of 1Gi

# For the three roles.
env: []
volumes: []
volumeMounts: []
podLabels: {}
podAnnotations: {}
affinity: {}
topologySpreadConstraints: []
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: { type: RuntimeDefault }

# For the three roles, Redis and the console.
nodeSelector: {}
tolerations: []
priorityClassName: ""
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: { drop: [ALL] }
