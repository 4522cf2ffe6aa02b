{{- include "etcd.prepare" . }}
{{- /*
A password made by a template would change at each `helm template`. These Secrets are not Helm's, so
no upgrade or uninstall touches them: like the claims, they stay until someone deletes them.
*/}}
{{- $commands := list }}
{{- if include "etcd.makesPassword" . }}
{{- $key := include "etcd.passwordKey" . }}
{{- $commands = append $commands (concat (list "create-secret" (include "etcd.passwordSecret" .)) (eq $key "password" | ternary list (list "--key" $key))) }}
{{- end }}
{{- range .Values.auth.users }}
{{- if not (or .existingSecret .certificateOnly) }}
{{- $commands = append $commands (list "create-secret" (include "etcd.userSecret" (list $ .)) "--user" .name) }}
{{- end }}
{{- end }}
{{- $missing := list }}
{{- range $commands }}
{{- if not (lookup "v1" "Secret" $.Release.Namespace (index . 1)) }}{{ $missing = append $missing . }}{{ end }}
{{- end }}

{{- if $missing }}
{{- $name := printf "%s-make-password" (include "etcd.name" .) }}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "etcd.metadata" (list . "-make-password" dict (set $hook "helm.sh/hook-weight" "-3")) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "etcd.metadata" (list . "-make-password" dict $hook) | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [secrets], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "etcd.metadata" (list . "-make-password" dict (set $hook "helm.sh/hook-weight" "-2")) | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }} }
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "etcd.metadata" (list . "-make-password" dict (set $hook "helm.sh/hook-weight" "-1")) | nindent 2 }}
spec:
  backoffLimit: 3
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      {{- include "etcd.jobPodMetadata" . | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "etcd.jobPod" . | nindent 6 }}
          args: {{ first $missing | toJson }}
        {{- range $number, $command := rest $missing }}
        - name: job-{{ $number }}
          {{- include "etcd.jobContainer" $ | nindent 10 }}
          args: {{ toJson $command }}
        {{- end }}
{{- end }}
