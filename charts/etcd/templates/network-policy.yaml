{{- include "etcd.prepare" . }}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "etcd.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "etcd.memberSelector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 2380 }]
      from:
        - podSelector:
            matchLabels:
              {{- include "etcd.memberSelector" . | nindent 14 }}
    {{- /* By UDP, a member's init tells other members, and a Job that defragments, of its load and free space. */}}
    - ports: [{ port: 2379 }, { port: 2380, protocol: UDP }]
      from:
        - podSelector:
            matchLabels:
              {{- include "etcd.releaseSelector" . | nindent 14 }}
        {{- if not (hasKey (include "etcd.memberSelector" . | fromYaml) "app.kubernetes.io/component") }}
        - podSelector:
            matchLabels:
              {{- include "etcd.jobLabels" . | nindent 14 }}
        {{- end }}
        {{- with .Values.networkPolicy.clients }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- with .Values.networkPolicy.monitors }}
    - ports: [{ port: 2381 }, { port: 2382 }]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
