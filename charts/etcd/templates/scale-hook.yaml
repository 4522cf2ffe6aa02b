{{- include "etcd.prepare" . }}
{{- $count := int .Values.replicaCount }}
{{- if and .Values.scaleHook.enabled (gt $count 0) }}
{{- /* It needs quorum, so it must not stand in the way of an upgrade that mends a cluster. */}}
{{- $events := "pre-upgrade,pre-rollback" }}
{{- with .Live }}
{{- if eq (dig "metadata" "annotations" "etcd-init/members" (toString .spec.replicas) .) (toString $count) }}
{{- $events = "pre-rollback" }}
{{- end }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- $hook := dict "helm.sh/hook" $events "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
  {{- include "etcd.metadata" (list . "-scale" dict $hook) | nindent 2 }}
spec:
  # It tries for a minute by itself.
  backoffLimit: 0
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      {{- include "etcd.jobPodMetadata" . | nindent 6 }}
    spec:
      {{- include "etcd.clientPodVolumes" . | nindent 6 }}
      {{- include "etcd.clientPod" . | nindent 6 }}
          args: [preupgrade]
{{- end }}
