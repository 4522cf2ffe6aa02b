{{/* What every pod of the chart has. */}}
{{- define "etcd.pod" -}}
enableServiceLinks: false
{{- $fields := dict "securityContext" .Values.podSecurityContext }}
{{- range list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- if get $.Values . }}{{ $_ := set $fields . (get $.Values .) }}{{ end }}
{{- end }}
{{ toYaml $fields }}
{{- end -}}

{{/* What every container has. */}}
{{- define "etcd.container" -}}
{{- with .Values.image -}}
image: {{ printf "%s:%v%s" .repository .tag (empty .digest | ternary "" (printf "@%s" .digest)) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}

{{/* The pod of a hook or a test, up to its first container's own fields. */}}
{{- define "etcd.jobPod" -}}
{{ include "etcd.pod" . }}
restartPolicy: Never
containers:
  - name: job
    {{- include "etcd.container" . | nindent 4 }}
    resources:
      requests: { cpu: 10m, memory: 32Mi }
      limits: { memory: 128Mi }
{{- end -}}

{{- define "etcd.jobLabels" -}}
{{ include "etcd.releaseSelector" . }}
app.kubernetes.io/component: job
{{- end -}}

{{/*
The rest of a pod that is a client of the cluster. Its Secrets are optional, since Argo CD runs
upgrade hooks at the install too, before they exist.
*/}}
{{- define "etcd.clientPod" -}}
{{ include "etcd.jobPod" . }}
    env:
      - name: ETCD_INITIAL_CLUSTER
        value: {{ include "etcd.members" (list . (include "etcd.clientScheme" .) 2379) | quote }}
      - name: ETCD_LISTEN_CLIENT_URLS
        value: {{ include "etcd.clientScheme" . }}://0.0.0.0:2379
      {{- if .Values.auth.enabled }}
      - name: ETCD_ROOT_PASSWORD
        valueFrom:
          secretKeyRef:
            name: {{ include "etcd.passwordSecret" . | quote }}
            key: {{ include "etcd.passwordKey" . | quote }}
            optional: true
      {{- end }}
    {{- if .Values.tls.client.requireCertificate }}
      - { name: ETCD_CERT_FILE, value: /etc/etcd/client/tls.crt }
      - { name: ETCD_KEY_FILE, value: /etc/etcd/client/tls.key }
      - { name: ETCD_TRUSTED_CA_FILE, value: /etc/etcd/client/ca.crt }
    volumeMounts:
      - { name: client-tls, mountPath: /etc/etcd/client, readOnly: true }
    {{- end }}
{{- end -}}

{{- define "etcd.clientPodVolumes" -}}
automountServiceAccountToken: false
{{- if .Values.tls.client.requireCertificate }}
volumes:
  - name: client-tls
    secret:
      secretName: {{ include "etcd.tlsSecret" (list . "client") | quote }}
      defaultMode: 0440
      optional: true
{{- end }}
{{- end -}}
