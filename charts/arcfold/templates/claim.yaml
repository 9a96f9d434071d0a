{{- $persistence := .Values.redis.persistence }}
{{- if and $persistence.enabled (not .Values.redis.external.secretName) }}
{{- $home := include "arcfold.namespace" . }}
{{- $name := include "arcfold.redisClaim" . }}
{{- /* Even an empty list is something, so this is false only without a cluster. */}}
{{- $live := lookup "v1" "PersistentVolumeClaim" $home "" }}
{{- $claim := lookup "v1" "PersistentVolumeClaim" $home $name }}
{{- if $claim }}
{{- include "arcfold.refuseClaimChange" (list . $claim) }}
{{- else if or $live (not .Release.IsUpgrade) }}
{{- if and $live (not (include "arcfold.redisAskedBefore" . | fromYaml).makesClaim) }}
{{- with include "arcfold.whyNoVolume" . }}
{{- fail (printf "Redis would get no volume: %s. Set redis.persistence.storageClass to a class that exists; or set redis.persistence.enabled=false, which loses only the history when Redis restarts; or bring your own Redis with redis.external.secretName. If the class or volume comes later, set redis.persistence.checkClass=false" .) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  namespace: {{ $home | quote }}
  labels:
    {{- include "arcfold.selector" . | nindent 4 }}
    app.kubernetes.io/component: redis
  annotations:
    helm.sh/resource-policy: keep
    {{- if $live }}
    # A hook is made once and stays out of the release, so no rollback tries to shrink the claim.
    helm.sh/hook: pre-install,pre-upgrade
    # The default would first delete a claim of this name.
    helm.sh/hook-delete-policy: hook-failed
    {{- else }}
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    {{- end }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: { storage: {{ quote $persistence.size }} }
{{- end }}
{{- end }}
