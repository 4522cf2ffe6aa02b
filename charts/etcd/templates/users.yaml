{{- include "etcd.prepare" . }}
{{- /* It is there even with no user, so that the last one can be taken away. */}}
{{- if .Values.auth.enabled }}
{{- $file := dict "roles" list "users" list }}
{{- range .Values.auth.users }}
{{- $grants := default list .grants }}
{{- if hasKey . "prefix" }}{{ $grants = prepend $grants (dict "prefix" .prefix "access" (.access | default "readwrite")) }}{{ end }}
{{- $user := dict "name" .name "roles" (list .name) }}
{{- if not .certificateOnly }}{{ $_ := set $user "passwordFile" (printf "%s.password" .name) }}{{ end }}
{{- $_ := set $file "roles" (append $file.roles (dict "name" .name "grants" $grants)) }}
{{- $_ = set $file "users" (append $file.users $user) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "etcd.metadata" (list . "-users") | nindent 2 }}
data:
  users.yaml: {{ toPrettyJson $file | quote }}
{{- end }}
