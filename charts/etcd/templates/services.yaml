apiVersion: v1
kind: Service
metadata:
  {{- include "etcd.metadata" (list . "-headless") | nindent 2 }}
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
  {{- include "etcd.metadata" (list . "") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "etcd.memberSelector" . | nindent 4 }}
  ports:
    - { name: client, port: 2379, appProtocol: tcp }
