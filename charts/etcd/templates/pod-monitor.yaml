{{- include "etcd.prepare" . }}
{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "etcd.metadata" (list . "" .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "etcd.memberSelector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: etcd-metrics
    - port: init
{{- end }}
