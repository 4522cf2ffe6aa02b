{{- $name := include "etcd.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "etcd.metadata" (list . "") | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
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
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }} }
{{- end }}
