{{- include "etcd.prepare" . }}
{{- $name := include "etcd.name" . }}

{{- /* A stopped cluster cannot change its member list, so it remembers its size. */}}
{{- $members := int .Values.replicaCount }}
{{- with .Live }}
{{- $before := dig "metadata" "annotations" "etcd-init/members" "0" . | int }}
{{- if eq $members 0 }}
{{- $members = $before }}
{{- else if and (eq (int .spec.replicas) 0) (ne $before 0) (ne $before $members) }}
{{- fail (printf "replicaCount=%d: the cluster was stopped with %d members; set replicaCount=%[2]d first, and scale once it runs" $members $before) }}
{{- end }}
{{- end }}
{{- $pod := include "etcd.memberPod" . }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- $annotations := dict "etcd-init/members" (toString $members) "etcd-init/template" (sha256sum $pod) }}
  {{- include "etcd.metadata" (list . "" dict $annotations) | nindent 2 }}
spec:
  replicas: {{ int .Values.replicaCount }}
  serviceName: {{ $name }}-headless
  # A first boot and a recovery wait for every member.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "etcd.memberSelector" . | nindent 6 }}
  template:
    {{- $pod | nindent 4 }}
  {{- with dig "spec" "volumeClaimTemplates" list .Live }}
  # These cannot change.
  volumeClaimTemplates: {{ toJson . }}
  {{- else }}
  {{- with and .Values.persistence.enabled .Values.persistence }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
        {{- with .annotations }}
        annotations: {{ toJson . }}
        {{- end }}
      spec:
        accessModes: {{ toJson .accessModes }}
        {{- with .storageClass }}
        storageClassName: {{ trimSuffix "-" . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ .size | quote }}
  {{- end }}
  {{- end }}
