{{- include "etcd.prepare" . }}
apiVersion: v1
kind: Pod
metadata:
  {{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
  {{- include "etcd.metadata" (list . "-test" (include "etcd.jobLabels" . | fromYaml) (merge $hook .Values.jobAnnotations)) | nindent 2 }}
spec:
  {{- include "etcd.clientPodVolumes" . | nindent 2 }}
  {{- include "etcd.clientPod" . | nindent 2 }}
      command: [sh, -euc]
      args:
        - |
          ctl() { etcd-init etcdctl --endpoints {{ include "etcd.clientScheme" . }}://{{ include "etcd.serviceHost" . }}:{{ int .Values.service.port }} "$@"; }
          ctl put /helm-test written
          ctl get /helm-test --print-value-only | grep -x written
          ctl del /helm-test
          ctl endpoint health --cluster
          ctl member list | grep -c ', started, .*, false$' | grep -x {{ int .Values.replicaCount }}
