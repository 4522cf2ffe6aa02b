{{- include "etcd.prepare" . }}
{{- with .Values.snapshots }}
{{- if and .enabled (not .s3.url) (not .volume.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
  {{- include "etcd.metadata" (list $ "-snapshots" dict $keep) | nindent 2 }}
spec:
  accessModes: [{{ .volume.accessMode }}]
  {{- /* A claim's class cannot change, and an earlier chart gave it none from `global`. */}}
  {{- with lookup "v1" "PersistentVolumeClaim" $.Release.Namespace (printf "%s-snapshots" (include "etcd.name" $)) | dig "spec" "storageClassName" .volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .volume.size | quote }}
{{- end }}
{{- end }}
