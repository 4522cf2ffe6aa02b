{{- include "etcd.prepare" . }}
{{- $name := include "etcd.name" . }}

{{- /* Helm deletes what a release no longer renders. So the Secrets that Bitnami's chart made are rendered as they are. */}}
{{- range list (dig "password" "name" "" .Adopted) .Adopted.tokenSecret | compact | uniq }}
{{- $secret := lookup "v1" "Secret" $.Release.Namespace . }}
{{- $isTheReleases := eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $secret) $.Release.Name }}
{{- $isRendered := and (include "etcd.givenPassword" $) (eq . (include "etcd.passwordSecret" $)) }}
{{- if and $isTheReleases (has . (list $name (printf "%s-jwt-token" $name))) (not $isRendered) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "etcd.metadata" (list $ (trimPrefix $name .)) | nindent 2 }}
data: {{ toJson $secret.data }}
{{- end }}
{{- end }}

{{- /*
The older charts' stop hook would remove each outgoing member, which would come back under a new id.
Bitnami's hook goes by the file member_id, and the init's does nothing while it is paused.
*/}}
{{- if and (include "etcd.isAdopting" .) (dig "lifecycle" "preStop" "" (first .Live.spec.template.spec.containers)) }}
{{- range until (int .Values.replicaCount) }}
{{- $member := printf "%s-%d" $name . }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- $hook := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
  {{- include "etcd.metadata" (list $ (printf "-adopt-%d" .) dict $hook) | nindent 2 }}
spec:
  backoffLimit: 1
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      {{- include "etcd.jobPodMetadata" $ | nindent 6 }}
    spec:
      automountServiceAccountToken: false
      # Pods of one node can share a claim.
      nodeName: {{ (lookup "v1" "Pod" $.Release.Namespace $member).spec.nodeName | quote }}
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: data-{{ $member }} } }
      {{- include "etcd.jobPod" $ | nindent 6 }}
          command: [sh, -euc, "rm -f /bitnami/etcd/data/member_id; etcd-init pause --until-restart"]
          volumeMounts:
            - { name: data, mountPath: /bitnami/etcd }
{{- end }}
{{- end }}
