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

{{/* These three give a member, and a drill, its settings, its Secrets and the store. */}}
{{- define "etcd.memberEnv" -}}
env:
  {{- include "etcd.env" . | nindent 2 }}
{{- $envFrom := .Values.envFrom }}
{{- if and .Values.snapshots.enabled .Values.snapshots.s3.existingSecret }}
{{- $envFrom = append $envFrom (dict "secretRef" (dict "name" .Values.snapshots.s3.existingSecret)) }}
{{- end }}
{{- with $envFrom }}
envFrom:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "etcd.memberMounts" -}}
- { name: tmp, mountPath: /tmp }
{{- if and .Values.snapshots.enabled (not .Values.snapshots.s3.url) }}
- { name: snapshots, mountPath: /snapshots }
{{- end }}
{{- range $volume, $_ := include "etcd.secrets" . | fromYaml }}
- { name: {{ $volume }}-secret, mountPath: /etc/etcd/{{ $volume }}, readOnly: true }
{{- end }}
{{- with .Values.extraVolumeMounts }}
{{- toYaml . | nindent 0 }}
{{- end }}
{{- end -}}

{{- define "etcd.memberVolumes" -}}
- { name: tmp, emptyDir: {} }
{{- if and .Values.snapshots.enabled (not .Values.snapshots.s3.url) }}
- name: snapshots
  persistentVolumeClaim:
    claimName: {{ .Values.snapshots.volume.existingClaim | default (printf "%s-snapshots" (include "etcd.name" .)) | quote }}
{{- end }}
{{- range $volume, $secret := include "etcd.secrets" . | fromYaml }}
- name: {{ $volume }}-secret
  secret:
    defaultMode: 0440
    {{- toYaml $secret | nindent 4 }}
{{- end }}
{{- with .Values.extraVolumes }}
{{- toYaml . | nindent 0 }}
{{- end }}
{{- end -}}
