{{- include "etcd.prepare" . }}
{{- with include "etcd.givenPassword" . }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "etcd.metadata" (list $ (include "etcd.passwordSecret" $ | trimPrefix (include "etcd.name" $))) | nindent 2 }}
data:
  {{ include "etcd.passwordKey" $ }}: {{ quote . }}
{{- end }}
