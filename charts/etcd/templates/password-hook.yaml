{{- /*
A password made by a template would change at each `helm template`. This Secret is not Helm's, so
no upgrade or uninstall touches it: like the claims, it stays until someone deletes it.
*/ -}}
{{- $secret := include "etcd.passwordSecret" . }}
{{- if and (include "etcd.makesPassword" .) (not (lookup "v1" "Secret" .Release.Namespace $secret)) }}
{{- $name := printf "%s-make-password" (include "etcd.name" .) }}
{{- $metadata := include "etcd.metadata" (list . "-make-password") }}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
  annotations: {{ set $hook "helm.sh/hook-weight" "-3" | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
  annotations: {{ toJson $hook }}
rules:
  - { apiGroups: [""], resources: [secrets], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
  annotations: {{ set $hook "helm.sh/hook-weight" "-2" | toJson }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }} }
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- $metadata | nindent 2 }}
  annotations: {{ set $hook "helm.sh/hook-weight" "-1" | toJson }}
spec:
  backoffLimit: 3
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels:
        {{- include "etcd.jobLabels" . | nindent 8 }}
      annotations: {{ toJson .Values.jobAnnotations }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "etcd.jobPod" . | nindent 6 }}
          args: [create-secret, {{ $secret }}]
{{- end }}
