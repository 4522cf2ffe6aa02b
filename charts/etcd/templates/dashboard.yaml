{{- include "etcd.prepare" . }}
{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $labels := .Values.dashboard.labels | default (dict "grafana_dashboard" "1") }}
  {{- include "etcd.metadata" (list . "-dashboard" $labels) | nindent 2 }}
data:
  etcd-init.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
