{{/* Short enough for the labels that Kubernetes derives from a StatefulSet's and a Job's name. */}}
{{- define "etcd.name" -}}
{{- $app := include "etcd.appName" . -}}
{{- $default := contains $app .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $app) -}}
{{- .Values.fullnameOverride | default $default | replace "." "-" | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{- define "etcd.appName" -}}
{{ .Values.nameOverride | default "etcd" }}
{{- end -}}

{{- define "etcd.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "etcd.name" .) "default") }}
{{- end -}}

{{- define "etcd.domain" -}}
{{ include "etcd.name" . }}-headless.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{- define "etcd.clientScheme" -}}
{{ .Values.tls.client.enabled | ternary "https" "http" }}
{{- end -}}

{{- define "etcd.peerScheme" -}}
{{ .Values.tls.peer.enabled | ternary "https" "http" }}
{{- end -}}

{{- define "etcd.serviceHost" -}}
{{ include "etcd.name" . }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{/* (list $ scheme port): NAME=URL for each member. */}}
{{- define "etcd.members" -}}
{{- $ := first . -}}
{{- $scheme := index . 1 -}}
{{- $port := index . 2 -}}
{{- $pairs := list -}}
{{- range until (int $.Values.replicaCount) -}}
{{- $member := printf "%s-%d" (include "etcd.name" $) . -}}
{{- $pairs = append $pairs (printf "%s=%s://%s.%s:%d" $member $scheme $member (include "etcd.domain" $) $port) -}}
{{- end -}}
{{- join "," $pairs -}}
{{- end -}}

{{/* In base64, where the values have one. */}}
{{- define "etcd.givenPassword" -}}
{{- with and .Values.auth.enabled .Values.auth.rootPassword }}{{ kindIs "string" . | ternary . (toJson .) | b64enc }}{{ end -}}
{{- end -}}

{{/* Not empty where the chart has to make the password. */}}
{{- define "etcd.makesPassword" -}}
{{- with .Values.auth }}{{ if and .enabled (not .existingSecret) (not .rootPassword) (not $.Adopted.password) }}yes{{ end }}{{ end -}}
{{- end -}}

{{/* Its `name` and `key`. */}}
{{- define "etcd.password" -}}
{{- $name := include "etcd.name" . -}}
{{- $auth := .Values.auth -}}
{{- if $auth.existingSecret }}{{ dict "name" $auth.existingSecret "key" $auth.passwordKey | toJson }}
{{- else if and .Adopted.password (not $auth.rootPassword) }}{{ toJson .Adopted.password }}
{{- else if or .Adopted.password $auth.isNamedAsBitnamis }}{{ dict "name" $name "key" "etcd-root-password" | toJson }}
{{- else }}{{ dict "name" (printf "%s-%s" $name (empty $auth.rootPassword | ternary "root" "password")) "key" "password" | toJson }}
{{- end -}}
{{- end -}}

{{- define "etcd.passwordSecret" -}}
{{- (include "etcd.password" . | fromJson).name -}}
{{- end -}}

{{- define "etcd.passwordKey" -}}
{{- (include "etcd.password" . | fromJson).key -}}
{{- end -}}

{{/* (list $ user) */}}
{{- define "etcd.userSecret" -}}
{{- (last .).existingSecret | default (printf "%s-user-%s" (include "etcd.name" (first .)) (last .).name) -}}
{{- end -}}

{{/* (list $ side) */}}
{{- define "etcd.tlsSecret" -}}
{{- $ := first . -}}
{{- (get $.Values.tls (last .)).secretName | default (printf "%s-%s-tls" (include "etcd.name" $) (last .)) -}}
{{- end -}}

{{- define "etcd.releaseSelector" -}}
app.kubernetes.io/name: {{ include "etcd.appName" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* A StatefulSet's selector cannot change, so an adopted one keeps its own. */}}
{{- define "etcd.memberSelector" -}}
{{- $own := merge (dict "app.kubernetes.io/component" "member") (include "etcd.releaseSelector" . | fromYaml) -}}
{{- coalesce .Values.memberLabels .Adopted.labels $own | toYaml -}}
{{- end -}}

{{/* The pods of hooks and tests must not be behind the Services, and Bitnami's older selector has no component. */}}
{{- define "etcd.jobLabels" -}}
{{- $labels := merge (dict "app.kubernetes.io/component" "job") (include "etcd.releaseSelector" . | fromYaml) -}}
{{- if not (hasKey (include "etcd.memberSelector" . | fromYaml) "app.kubernetes.io/component") -}}
{{- $_ := set $labels "app.kubernetes.io/name" (printf "%s-job" (include "etcd.appName" .)) -}}
{{- end -}}
{{- toYaml $labels -}}
{{- end -}}

{{/* (list $ suffix), and optionally more labels, and then annotations. */}}
{{- define "etcd.metadata" -}}
{{- $ := first . -}}
{{- $more := concat (slice . 2) (list dict dict) -}}
{{- $chart := printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_" -}}
{{- $usual := dict "app.kubernetes.io/managed-by" $.Release.Service "helm.sh/chart" $chart -}}
name: {{ include "etcd.name" $ }}{{ index . 1 }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- merge dict (first $more | default dict) $usual (include "etcd.releaseSelector" $ | fromYaml) $.Values.commonLabels | toYaml | nindent 2 }}
{{- with merge dict (index $more 1 | default dict) $.Values.commonAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}
