{{- include "etcd.prepare" . }}
apiVersion: v1
kind: Service
metadata:
  {{- $adopted := empty .Adopted | ternary dict (dict "etcd-init/adopted" (toJson .Adopted)) }}
  {{- include "etcd.metadata" (list . "-headless" dict $adopted) | nindent 2 }}
spec:
  clusterIP: None
  # Members must find each other before any is ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "etcd.memberSelector" . | nindent 4 }}
  ports:
    - { name: client, port: 2379, appProtocol: tcp }
    - { name: peer, port: 2380, appProtocol: tcp }
---
apiVersion: v1
kind: Service
metadata:
  {{- include "etcd.metadata" (list . "" dict .Values.service.annotations) | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "etcd.memberSelector" . | nindent 4 }}
  ports:
    - name: client
      port: {{ int .Values.service.port }}
      targetPort: 2379
      appProtocol: tcp
      {{- if and .Values.service.nodePort (ne .Values.service.type "ClusterIP") }}
      nodePort: {{ int .Values.service.nodePort }}
      {{- end }}
