{{- if and .Values.auth.enabled .Values.auth.rootPassword }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "etcd.metadata" (list . "-password") | nindent 2 }}
data:
  {{- $password := .Values.auth.rootPassword }}
  password: {{ kindIs "string" $password | ternary $password (toJson $password) | b64enc | quote }}
{{- end }}
