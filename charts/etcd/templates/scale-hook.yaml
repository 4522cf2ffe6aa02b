{{- $count := int .Values.replicaCount }}
{{- if and .Values.scaleHook.enabled (gt $count 0) }}
{{- /* It needs quorum, so it must not stand in the way of an upgrade that mends a cluster. */}}
{{- $events := "pre-upgrade,pre-rollback" }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace (include "etcd.name" .) }}
{{- if eq (dig "metadata" "annotations" "etcd-init/members" "" .) (toString $count) }}
{{- $events = "pre-rollback" }}
{{- end }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "etcd.metadata" (list . "-scale") | nindent 2 }}
  annotations:
    helm.sh/hook: {{ $events }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  # It tries for a minute by itself.
  backoffLimit: 0
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels:
        {{- include "etcd.jobLabels" . | nindent 8 }}
      annotations: {{ toJson .Values.jobAnnotations }}
    spec:
      {{- include "etcd.clientPodVolumes" . | nindent 6 }}
      {{- include "etcd.clientPod" . | nindent 6 }}
          args: [preupgrade]
{{- end }}
