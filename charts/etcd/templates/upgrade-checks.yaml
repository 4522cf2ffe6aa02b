{{- include "etcd.prepare" . }}
{{- /* What cannot be done to the release that runs. A render that fails has changed nothing. */}}
{{- $name := include "etcd.name" . }}
{{- $kubectl := printf "kubectl --namespace %s" .Release.Namespace }}

{{- if and .Release.IsUpgrade (not .Live) }}
{{- range (lookup "apps/v1" "StatefulSet" .Release.Namespace "").items }}
{{- $labels := default dict .metadata.labels }}
{{- if and (eq (get $labels "app.kubernetes.io/instance") $.Release.Name) (hasPrefix "etcd-" (get $labels "helm.sh/chart")) (eq (include "etcd.appName" $) (get $labels "app.kubernetes.io/name")) }}
{{- fail (printf "this release's etcd is %s, and would be replaced by an empty one, %s; set fullnameOverride=%[1]s" .metadata.name $name) }}
{{- end }}
{{- end }}
{{- end }}

{{- if include "etcd.isAdopting" . }}
{{- with include "etcd.adoptionObstacles" . | trim }}
{{- fail (printf "%s cannot be adopted with these values, and nothing was changed:\n%s" $name .) }}
{{- end }}
{{- end }}

{{- with .Live }}
{{- $claims := default list .spec.volumeClaimTemplates }}
{{- if ne (empty $claims) (not $.Values.persistence.enabled) }}
{{- fail "persistence.enabled cannot change in place; save a snapshot, and install anew with restore.from" }}
{{- end }}
{{- range $claims }}
{{- $size := .spec.resources.requests.storage }}
{{- $wanted := $.Values.persistence.size }}
{{- $growth := sub (include "etcd.bytes" $wanted) (include "etcd.bytes" $size) }}
{{- if lt $growth 0 }}
{{- fail (printf "persistence.size=%s: the claims have %s, and cannot shrink; set persistence.size=%[2]s" $wanted $size) }}
{{- else if gt $growth 0 }}
{{- $patch := dict "spec" (dict "resources" (dict "requests" (dict "storage" $wanted))) | toJson }}
{{- $names := list }}
{{- range until (int $.Live.spec.replicas) }}{{ $names = append $names (printf "data-%s-%d" $name .) }}{{ end }}
{{- $steps := printf "%s patch pvc %s --patch '%s'\n%[1]s delete statefulset %[4]s --cascade=orphan" $kubectl (join " " $names) $patch $name }}
{{- if include "etcd.isAdopting" $ }}{{ $steps = "adopt the release first" }}{{ end }}
{{- fail (printf "persistence.size=%s: the claims have %s, and a StatefulSet cannot change that. Set persistence.size=%[2]s or, to grow them, repeat this upgrade after:\n%[3]s" $wanted $size $steps) }}
{{- end }}
{{- $class := .spec.storageClassName | default "" }}
{{- if and $.Values.persistence.storageClass (ne $class (trimSuffix "-" $.Values.persistence.storageClass)) (not $.Values.global.storageClass) (not $.Values.global.defaultStorageClass) }}
{{- fail (printf "persistence.storageClass=%s: the claims have %q, which cannot change in place" $.Values.persistence.storageClass $class) }}
{{- end }}
{{- end }}

{{- /* Kubernetes replaces the last pod first, and each of the others once the one before it is ready. */}}
{{- $count := int .spec.replicas }}
{{- $changes := ne (dig "metadata" "annotations" "etcd-init/template" "" .) (include "etcd.memberPod" $ | sha256sum) }}
{{- if and $changes (ge $count 3) (gt (int $.Values.replicaCount) 0) (not $.Values.allowUnsafeRoll) }}
{{- $unready := list }}
{{- $passedOver := list }}
{{- range until $count }}
{{- $pod := printf "%s-%d" $name . }}
{{- $isReady := false }}
{{- range lookup "v1" "Pod" $.Release.Namespace $pod | dig "status" "conditions" list }}
{{- $isReady = or $isReady (and (eq .type "Ready") (eq .status "True")) }}
{{- end }}
{{- if $isReady }}{{ $passedOver = $unready }}{{ else }}{{ $unready = append $unready $pod }}{{ end }}
{{- end }}
{{- $quorum := div $count 2 | add1 }}
{{- if and (ge (sub $count (len $unready)) $quorum) (le (sub $count (len $passedOver)) $quorum) }}
{{- fail (printf "%s is not ready, and this upgrade would restart another member, which costs quorum. Mend it first or, to go ahead, set allowUnsafeRoll=true" (join " and " $passedOver)) }}
{{- end }}
{{- end }}
{{- end }}
