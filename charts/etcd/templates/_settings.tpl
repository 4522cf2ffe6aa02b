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

ETCD_INIT_DRAIN_TIME: {{ include "etcd.drainTime" . }}
{{- /* Cluster DNS is commonly cached for 30 s. */}}
ETCD_INIT_PEER_WAIT: 35s
{{- range $name, $value := .Adopted.env }}
{{ $name }}: {{ quote $value }}
{{- end }}

{{- if .Values.auth.enabled }}
ETCD_ROOT_PASSWORD_FILE: /etc/etcd/auth/password
ETCD_INIT_ROTATE_ROOT_PASSWORD: {{ .Values.auth.rotateRootPassword }}
{{- if include "etcd.tokenKey" . }}
ETCD_AUTH_TOKEN: jwt,priv-key=/etc/etcd/auth/token-key,sign-method=HS256,ttl=10m
{{- end }}
ETCD_INIT_USERS_FILE: /etc/etcd/users/users.yaml
{{- else if not .Values.tls.client.requireCertificate }}
ALLOW_NONE_AUTHENTICATION: true
{{- end }}

{{- range $side, $prefix := dict "client" "ETCD_" "peer" "ETCD_PEER_" }}
{{- with get $.Values.tls $side }}
{{- if and .enabled .auto }}
{{ $prefix }}AUTO_TLS: true
{{- else if .enabled }}
{{ $prefix }}CERT_FILE: /etc/etcd/{{ $side }}/{{ .certKey }}
{{ $prefix }}KEY_FILE: /etc/etcd/{{ $side }}/{{ .keyKey }}
{{- /* With a CA, etcd asks every caller for a certificate. */}}
{{- if and .caKey (or (eq $side "peer") .requireCertificate (dig $side "caFilename" "" $.Values.auth)) }}
{{ $prefix }}TRUSTED_CA_FILE: /etc/etcd/{{ $side }}/{{ .caKey }}
{{- if or (eq $side "peer") .requireCertificate }}
{{ $prefix }}CLIENT_CERT_AUTH: true
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- with .Values.restore.from }}
ETCD_START_FROM_SNAPSHOT: true
ETCD_INIT_SNAPSHOT_FILENAME: {{ base . | replace "$" "$$" | quote }}
ETCD_INIT_SNAPSHOTS_DIR: {{ hasPrefix "s3://" . | ternary . (printf "/init-snapshot/%s" .) | trimSuffix (printf "/%s" (base .)) | replace "$" "$$" | quote }}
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
{{- with .s3.url }}
ETCD_SNAPSHOTS_DIR: {{ replace "$" "$$" . | quote }}
{{- end }}
{{- end }}
{{- if include "etcd.usesStore" $ }}
{{- if .encryptionSecret }}
ETCD_INIT_SNAPSHOT_IDENTITY_FILE: /etc/etcd/snapshots/identity
{{- end }}
{{- if .s3.existingSecret }}
{{- /* Unlike variables, these files follow the Secret. */}}
AWS_ACCESS_KEY_ID_FILE: /etc/etcd/s3/AWS_ACCESS_KEY_ID
AWS_SECRET_ACCESS_KEY_FILE: /etc/etcd/s3/AWS_SECRET_ACCESS_KEY
{{- end }}
{{- range $name, $value := dict "AWS_ENDPOINT_URL" .s3.endpoint "AWS_REGION" .s3.region }}
{{- if $value }}
{{ $name }}: {{ replace "$" "$$" $value | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Not empty where members read or write backups. */}}
{{- define "etcd.usesStore" -}}
{{- if or .Values.snapshots.enabled .Values.restore.from }}yes{{ end -}}
{{- end -}}

{{- define "etcd.tokenKey" -}}
{{- if or .Adopted.password (not .Values.auth.signsTokens) -}}
{{- else if include "etcd.makesPassword" . }}token-key{{ else if .Values.auth.existingSecret }}{{ .Values.auth.tokenKey }}{{ end -}}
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
  {{- if kindIs "map" $value }}
  valueFrom: {{ toJson $value.valueFrom }}
  {{- else }}
  {{- /* Go would print a large number with an exponent. */}}
  value: {{ kindIs "string" $value | ternary $value (toJson $value) | toJson }}
  {{- end }}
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
{{- if and (get $.Values.tls .).enabled (not (get $.Values.tls .).auto) }}
{{ . }}:
  secretName: {{ include "etcd.tlsSecret" (list $ .) | quote }}
{{- end }}
{{- end }}
{{- $ofStore := dict "snapshots" .Values.snapshots.encryptionSecret "s3" .Values.snapshots.s3.existingSecret }}
{{- range $volume, $name := merge (dict "token" .Adopted.tokenSecret) (include "etcd.usesStore" . | empty | ternary dict $ofStore) }}
{{- if $name }}
{{ $volume }}:
  secretName: {{ quote $name }}
{{- end }}
{{- end }}
{{- end -}}
