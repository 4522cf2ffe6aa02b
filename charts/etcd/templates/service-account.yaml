{{- include "etcd.prepare" . }}
{{- $name := include "etcd.name" . }}
{{- $account := include "etcd.serviceAccount" . }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata := include "etcd.metadata" (list . "" dict .Values.serviceAccount.annotations) | fromYaml }}
  {{- set $metadata "name" $account | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.conditions.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "etcd.metadata" (list . "-conditions") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [get, patch]
    # Up to the largest replicaCount, as a member that has just left is patched too.
    resourceNames:
      {{- range until 9 }}
      - {{ $name }}-{{ . }}
      {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "etcd.metadata" (list . "-conditions") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-conditions }
subjects:
  - { kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ .Release.Namespace | quote }} }
{{- end }}
