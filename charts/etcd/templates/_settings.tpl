{{/* A member's variables, as a map. */}}
{{- define "etcd.settings" -}}
{{- $domain := include "etcd.domain" . -}}
{{- $client := include "etcd.clientScheme" . -}}
{{- $peer := include "etcd.peerScheme" . -}}
ETCD_NAME: $(MY_POD_NAME)
MY_STS_NAME: {{ include "etcd.name" . }}
ETCD_CLUSTER_DOMAIN: {{ $domain }}
ETCD_INITIAL_CLUSTER: {{ include "etcd.members" (list . $peer 2380) | quote }}
ETCD_INITIAL_ADVERTISE_PEER_URLS: {{ $peer }}://$(MY_POD_NAME).{{ $domain }}:2380
ETCD_ADVERTISE_CLIENT_URLS: {{ $client }}://$(MY_POD_NAME).{{ $domain }}:2379
ETCD_LISTEN_CLIENT_URLS: {{ $client }}://0.0.0.0:2379
ETCD_LISTEN_PEER_URLS: {{ $peer }}://0.0.0.0:2380
ETCD_LISTEN_METRICS_URLS: http://0.0.0.0:2381
ETCD_INIT_HTTP_ADDRESS: 0.0.0.0:2382
ETCD_AUTO_COMPACTION_MODE: {{ .Values.compaction.mode }}
ETCD_AUTO_COMPACTION_RETENTION: {{ toJson .Values.compaction.retention }}
ETCD_INIT_DEFRAG_THRESHOLD: {{ toJson .Values.defragThreshold }}
ETCD_DISASTER_RECOVERY: {{ .Values.recovery.enabled }}
{{- if .Values.conditions.enabled }}
ETCD_INIT_CONDITIONS: pods
{{- end }}

{{- if .Values.auth.enabled }}
ETCD_ROOT_PASSWORD_FILE: /etc/etcd/auth/password
{{- if include "etcd.tokenKey" . }}
ETCD_AUTH_TOKEN: jwt,priv-key=/etc/etcd/auth/token-key,sign-method=HS256,ttl=10m
{{- end }}
{{- else if not .Values.tls.client.requireCertificate }}
ALLOW_NONE_AUTHENTICATION: true
{{- end }}

{{- if .Values.tls.client.enabled }}
ETCD_CERT_FILE: /etc/etcd/client/tls.crt
ETCD_KEY_FILE: /etc/etcd/client/tls.key
{{- end }}
{{- if .Values.tls.client.requireCertificate }}
ETCD_TRUSTED_CA_FILE: /etc/etcd/client/ca.crt
ETCD_CLIENT_CERT_AUTH: true
{{- end }}
{{- if .Values.tls.peer.enabled }}
ETCD_PEER_CERT_FILE: /etc/etcd/peer/tls.crt
ETCD_PEER_KEY_FILE: /etc/etcd/peer/tls.key
ETCD_PEER_TRUSTED_CA_FILE: /etc/etcd/peer/ca.crt
ETCD_PEER_CLIENT_CERT_AUTH: true
{{- end }}

{{- with .Values.snapshots }}
{{- if .enabled }}
ETCD_INIT_SNAPSHOT_INTERVAL: {{ toJson .interval }}
{{- with .window }}
ETCD_INIT_BACKUP_WINDOW: {{ quote . }}
{{- end }}
ETCD_INIT_SNAPSHOT_COMPRESSION: {{ .compression }}
ETCD_SNAPSHOT_HISTORY_LIMIT: {{ int .keep.older }}
ETCD_INIT_SNAPSHOT_KEEP_HOURLY: {{ int .keep.hourly }}
ETCD_INIT_SNAPSHOT_KEEP_DAILY: {{ int .keep.daily }}
ETCD_INIT_SNAPSHOT_KEEP_WEEKLY: {{ int .keep.weekly }}
{{- if .encryptionSecret }}
ETCD_INIT_SNAPSHOT_IDENTITY_FILE: /etc/etcd/snapshots/identity
{{- end }}
{{- range $name, $value := dict "ETCD_SNAPSHOTS_DIR" .s3.url "AWS_ENDPOINT_URL" .s3.endpoint "AWS_REGION" .s3.region }}
{{- if $value }}
{{ $name }}: {{ replace "$" "$$" $value | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "etcd.tokenKey" -}}
{{- if include "etcd.makesPassword" . }}token-key{{ else if .Values.auth.existingSecret }}{{ .Values.auth.tokenKey }}{{ end -}}
{{- end -}}

{{/* The chart's variables, under the user's. */}}
{{- define "etcd.env" -}}
{{- $settings := include "etcd.settings" . | fromYaml -}}
{{- range $name, $value := .Values.env }}
{{- /* Kubernetes would expand $(NAME), and take $$ for $. */ -}}
{{- $_ := set $settings $name (kindIs "string" $value | ternary (toString $value | replace "$" "$$") $value) }}
{{- end -}}
- name: MY_POD_NAME
  valueFrom:
    fieldRef:
      fieldPath: metadata.name
{{- range $name, $value := $settings }}
- name: {{ $name | quote }}
  {{- /* Go would print a large number with an exponent. */}}
  value: {{ kindIs "string" $value | ternary $value (toJson $value) | toJson }}
{{- end }}
{{- end -}}

{{/* By volume name: the Secrets that a member mounts under /etc/etcd. */}}
{{- define "etcd.secrets" -}}
{{- if .Values.auth.enabled }}
auth:
  secretName: {{ include "etcd.passwordSecret" . | quote }}
  items:
    - { key: {{ include "etcd.passwordKey" . | quote }}, path: password }
    {{- with include "etcd.tokenKey" . }}
    - { key: {{ quote . }}, path: token-key }
    {{- end }}
{{- end }}
{{- range list "client" "peer" }}
{{- if (get $.Values.tls .).enabled }}
{{ . }}:
  secretName: {{ include "etcd.tlsSecret" (list $ .) | quote }}
{{- end }}
{{- end }}
{{- if and .Values.snapshots.enabled .Values.snapshots.encryptionSecret }}
snapshots:
  secretName: {{ .Values.snapshots.encryptionSecret | quote }}
{{- end }}
{{- end -}}
