apiVersion: v1
kind: Pod
metadata:
  {{- include "etcd.metadata" (list . "-test" (dict "app.kubernetes.io/component" "job")) | nindent 2 }}
  {{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
  annotations: {{ merge $hook .Values.jobAnnotations | toJson }}
spec:
  {{- include "etcd.clientPodVolumes" . | nindent 2 }}
  {{- include "etcd.clientPod" . | nindent 2 }}
      command: [sh, -euc]
      args:
        - |
          ctl() { etcd-init etcdctl --endpoints {{ include "etcd.clientScheme" . }}://{{ include "etcd.serviceHost" . }}:2379 "$@"; }
          ctl put /helm-test written
          ctl get /helm-test --print-value-only | grep -x written
          ctl del /helm-test
          ctl endpoint health --cluster
          ctl member list | grep -c ', started, .*, false$' | grep -x {{ int .Values.replicaCount }}
