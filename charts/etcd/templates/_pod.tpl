{{/* What every pod of the chart has. */}}
{{- define "etcd.pod" -}}
enableServiceLinks: false
{{- $fields := dict "securityContext" (include "etcd.securityContext" (list . .Values.podSecurityContext) | fromYaml) }}
{{- range list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- if get $.Values . }}{{ $_ := set $fields . (get $.Values .) }}{{ end }}
{{- end }}
{{ toYaml $fields }}
{{- end -}}

{{/* (list $ context). OpenShift gives each namespace its own ids, and refuses any other. */}}
{{- define "etcd.securityContext" -}}
{{- $ := first . -}}
{{- $adapt := dig "compatibility" "openshift" "adaptSecurityContext" "auto" $.Values.global -}}
{{- $isOpenShift := or (eq $adapt "force") (and (eq $adapt "auto") ($.Capabilities.APIVersions.Has "security.openshift.io/v1")) -}}
{{- $context := last . | default dict -}}
{{- if eq (toString $context.enabled) "false" }}{{ $context = dict }}{{ end -}}
{{- if $isOpenShift }}{{ $context = omit $context "runAsUser" "runAsGroup" "fsGroup" }}{{ end -}}
{{- omit $context "enabled" | toYaml -}}
{{- end -}}

{{/* (list registry image) */}}
{{- define "etcd.image" -}}
{{- $image := last . -}}
{{- $name := list (first .) $image.repository | compact | join "/" -}}
{{- printf "%s:%v%s" $name $image.tag (empty $image.digest | ternary "" (printf "@%s" $image.digest)) | quote -}}
{{- end -}}

{{/* What every container has. */}}
{{- define "etcd.container" -}}
{{- $locked := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
{{- $context := deepCopy .Values.containerSecurityContext -}}
{{- include "etcd.fillIn" (list $context $locked) -}}
image: {{ include "etcd.image" (list .Values.image.registry .Values.image) }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  {{- include "etcd.securityContext" (list . $context) | nindent 2 }}
{{- end -}}

{{/* The pod of a hook or a test, up to its first container's own fields. */}}
{{- define "etcd.jobPod" -}}
{{ include "etcd.pod" . }}
restartPolicy: Never
containers:
  - name: job
    {{- include "etcd.jobContainer" . | nindent 4 }}
{{- end -}}

{{- define "etcd.jobContainer" -}}
{{ include "etcd.container" . }}
resources:
  requests: { cpu: 10m, memory: 32Mi }
  limits: { memory: 128Mi }
{{- end -}}

{{- define "etcd.jobPodMetadata" -}}
labels: {{ merge (include "etcd.jobLabels" . | fromYaml) .Values.commonLabels | toJson }}
annotations: {{ merge dict .Values.jobAnnotations .Values.commonAnnotations | toJson }}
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
      - { name: ETCD_INIT_DRAIN_TIME, value: {{ include "etcd.drainTime" . }} }
      {{- if .Values.auth.enabled }}
      - name: ETCD_ROOT_PASSWORD
        valueFrom:
          secretKeyRef:
            name: {{ include "etcd.passwordSecret" . | quote }}
            key: {{ include "etcd.passwordKey" . | quote }}
            optional: true
      {{- end }}
    {{- if .Values.tls.client.requireCertificate }}
      - { name: ETCD_CERT_FILE, value: "/etc/etcd/client/{{ .Values.tls.client.certKey }}" }
      - { name: ETCD_KEY_FILE, value: "/etc/etcd/client/{{ .Values.tls.client.keyKey }}" }
      - { name: ETCD_TRUSTED_CA_FILE, value: "/etc/etcd/client/{{ .Values.tls.client.caKey }}" }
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
{{- if and (include "etcd.usesStore" .) .Values.snapshots.s3.existingSecret }}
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
{{- if .Values.auth.enabled }}
- { name: users, mountPath: /etc/etcd/users, readOnly: true }
{{- end }}
{{- if .Values.restore.existingClaim }}
- { name: restore, mountPath: /init-snapshot, readOnly: true }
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
{{- if .Values.auth.enabled }}
{{- /* In one volume, the file and its passwords change at one moment. */}}
- name: users
  projected:
    defaultMode: 0440
    sources:
      - configMap: { name: {{ include "etcd.name" $ }}-users }
      {{- range .Values.auth.users }}
      {{- if not .certificateOnly }}
      - secret:
          name: {{ include "etcd.userSecret" (list $ .) | quote }}
          items: [{ key: password, path: {{ printf "%s.password" .name | quote }} }]
      {{- end }}
      {{- end }}
{{- end }}
{{- with .Values.restore.existingClaim }}
- { name: restore, persistentVolumeClaim: { claimName: {{ quote . }}, readOnly: true } }
{{- end }}
{{- with .Values.extraVolumes }}
{{- toYaml . | nindent 0 }}
{{- end }}
{{- end -}}
