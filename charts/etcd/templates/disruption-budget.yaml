{{- include "etcd.prepare" . }}
{{- /* Under three members, a budget could only block a drain or allow the outage. */ -}}
{{- if and .Values.disruptionBudget.enabled (ge (int .Values.replicaCount) 3) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "etcd.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "etcd.memberSelector" . | nindent 6 }}
{{- end }}
