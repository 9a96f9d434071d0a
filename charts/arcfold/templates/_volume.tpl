{{/* Why nothing would bind a claim with these values. Empty if something would, or if we may not look. */}}
{{- define "arcfold.whyNoVolume" -}}
{{- $check := .Values.redis.persistence.checkClass }}
{{- if kindIs "invalid" $check }}
{{- $check = not (include "arcfold.mayBeConfined" .) }}
{{- end }}
{{- if eq (toString $check) "true" }}
{{- include "if this is forbidden, set redis.persistence.checkClass=false" . }}
{{- end }}
{{- end }}

{{/*
Whether the installer may have rights in the namespace only. A forbidden lookup ends the rendering, and a template
cannot ask what is allowed. But whoever installs our ClusterRole, or has no RoleBinding, has cluster-wide rights.
*/}}
{{- define "arcfold.mayBeConfined" -}}
{{- if not .Values.rbac.create }}yes
{{- else if .Values.flags.watchSingleNamespace }}
{{- range (lookup "rbac.authorization.k8s.io/v1" "RoleBinding" (include "arcfold.namespace" .) "").items }}
{{- if ne (dig "labels" "app.kubernetes.io/name" "" .metadata) "arcfold" }}yes{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Helm's error for a forbidden lookup quotes the template's name, which is thus the only place for the fix. */}}
{{- define "if this is forbidden, set redis.persistence.checkClass=false" -}}
{{- $wanted := .Values.redis.persistence.storageClass | default "" | toString }}
{{- $names := list }}
{{- $found := false }}
{{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items }}
{{- $names = append $names .metadata.name }}
{{- $marks := pick (.metadata.annotations | default dict) "storageclass.kubernetes.io/is-default-class" "storageclass.beta.kubernetes.io/is-default-class" }}
{{- $found = or $found (empty $wanted | ternary (has "true" (values $marks)) (eq .metadata.name $wanted)) }}
{{- end }}
{{- if not $found }}
{{- $size := (include "arcfold.redisAsked" . | fromYaml).size | int64 }}
{{- $ours := list (include "arcfold.namespace" .) (include "arcfold.redisClaim" .) }}
{{- range (lookup "v1" "PersistentVolume" "" "").items }}
{{- $holder := .spec.claimRef }}
{{- if $holder }}
{{- $found = or $found (and (deepEqual $ours (list $holder.namespace $holder.name)) (not $holder.uid)) }}
{{- else if and (eq (.spec.storageClassName | default "") $wanted) (has "ReadWriteOnce" .spec.accessModes) }}
{{- $found = or $found (ge (include "arcfold.mebibytes" (list "a PersistentVolume" .spec.capacity.storage) | int64) $size) }}
{{- end }}
{{- end }}
{{- end }}
{{- if not $found -}}
the cluster has no {{ with $wanted }}StorageClass {{ quote . }}{{ else }}default StorageClass{{ end }} (it has {{ join ", " $names | default "none at all" }}), and no free PersistentVolume fits
{{- end }}
{{- end }}

{{/* Takes the root and the claim. Gives, for the `size` and the `class` where the values differ from it, the step. */}}
{{- define "arcfold.claimDifferences" -}}
{{- $root := first . }}
{{- $claim := last . }}
{{- $asked := include "arcfold.redisAsked" $root | fromYaml }}
{{- $size := $root.Values.redis.persistence.size }}
{{- $where := printf "-n %s" $claim.metadata.namespace }}
{{- $user := (include "arcfold.redisAskedBefore" $root | fromYaml).name | default (include "arcfold.redisStatefulSet" $root) }}
{{- $replace := printf "replace the volume, which loses the history and no job: run `kubectl delete %s --ignore-not-found statefulset/%s pvc/%s`, then upgrade again" $where $user $claim.metadata.name }}
{{- $has := $claim.spec.resources.requests.storage }}
{{- $growth := sub $asked.size (include "arcfold.mebibytes" (list "the claim" $has)) }}
{{- $steps := dict }}
{{- $about := printf "redis.persistence.size is %v, but the claim %s has %s" $size $claim.metadata.name $has }}
{{- if gt $growth 0 }}
{{- $patch := dict "spec" (dict "resources" (dict "requests" (dict "storage" $size))) | toJson }}
{{- $_ := set $steps "size" (printf "%s. Expand it first: run `kubectl patch %s pvc/%s -p '%s'`, then upgrade again. If its class allows no expansion, %s" $about $where $claim.metadata.name $patch $replace) }}
{{- else if lt $growth 0 }}
{{- $_ := set $steps "size" (printf "%s and cannot shrink. Set the value to %s, or %s" $about $has $replace) }}
{{- end }}
{{- $class := $claim.spec.storageClassName | default "" }}
{{- if and $asked.class (ne $asked.class $class) }}
{{- $_ := set $steps "class" (printf "redis.persistence.storageClass is %q, but the claim %s has %q, which cannot change. Set the value to that, or %s" $asked.class $claim.metadata.name $class $replace) }}
{{- end }}
{{- toYaml $steps }}
{{- end }}

{{/* Takes the root and the claim. A difference that this upgrade did not bring is left to the notes. */}}
{{- define "arcfold.refuseClaimChange" -}}
{{- $claim := (last .).metadata }}
{{- $asked := include "arcfold.redisAsked" (first .) | fromYaml }}
{{- $before := include "arcfold.redisAskedBefore" (first .) | fromYaml }}
{{- if $claim.deletionTimestamp }}
{{- $user := $before.name | default (include "arcfold.redisStatefulSet" (first .)) }}
{{- fail (printf "the claim %s is being deleted, which waits for Redis to stop: run `kubectl delete -n %s --ignore-not-found statefulset/%s pvc/%s`, then try again" $claim.name $claim.namespace $user $claim.name) }}
{{- end }}
{{- $steps := include "arcfold.claimDifferences" . | fromYaml }}
{{- if and $steps.class (not $before) (not (last .).spec.volumeName) }}
{{- fail $steps.class }}
{{- end }}
{{- range $field := list "class" "size" }}
{{- if and (hasKey $steps $field) (hasKey $before $field) (ne (get $before $field | toJson) (get $asked $field | toJson)) }}
{{- fail (get $steps $field) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "arcfold.claimWarning" -}}
{{- $home := include "arcfold.namespace" . }}
{{- $name := include "arcfold.redisClaim" . }}
{{- $claim := lookup "v1" "PersistentVolumeClaim" $home $name }}
{{- if $claim }}
{{- $steps := include "arcfold.claimDifferences" (list . $claim) | fromYaml }}
{{- with $steps.class | default $steps.size }}
{{- . }}.
{{- else }}
{{- if not (or $claim.spec.volumeName $claim.spec.storageClassName) -}}
the claim {{ $name }} has no volume and no StorageClass, so Redis waits. Set redis.persistence.storageClass, or redis.persistence.enabled=false.
{{- end }}
{{- end }}
{{- else if and (kindIs "invalid" .Values.redis.persistence.checkClass) (include "arcfold.mayBeConfined" .) -}}
the chart has not looked for a StorageClass, which you may lack the right to. If Redis stays Pending, see `kubectl describe -n {{ $home }} pvc/{{ $name }}`.
{{- end }}
{{- end }}
