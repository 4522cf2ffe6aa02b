{{/* Short enough for the labels that Kubernetes derives from a StatefulSet's and a Job's name. */}}
{{- define "etcd.name" -}}
{{- $default := contains "etcd" .Release.Name | ternary .Release.Name (printf "%s-etcd" .Release.Name) -}}
{{- .Values.fullnameOverride | default $default | replace "." "-" | trunc 45 | trimSuffix "-" -}}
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

{{/* Not empty where the chart has to make the password. */}}
{{- define "etcd.makesPassword" -}}
{{- with .Values.auth }}{{ if and .enabled (not .existingSecret) (not .rootPassword) }}yes{{ end }}{{ end -}}
{{- end -}}

{{- define "etcd.passwordSecret" -}}
{{- .Values.auth.existingSecret | default (printf "%s-%s" (include "etcd.name" .) (include "etcd.makesPassword" . | empty | ternary "password" "root")) -}}
{{- end -}}

{{- define "etcd.passwordKey" -}}
{{- .Values.auth.existingSecret | empty | ternary "password" .Values.auth.passwordKey -}}
{{- end -}}

{{/* (list $ side) */}}
{{- define "etcd.tlsSecret" -}}
{{- $ := first . -}}
{{- (get $.Values.tls (last .)).secretName | default (printf "%s-%s-tls" (include "etcd.name" $) (last .)) -}}
{{- end -}}

{{- define "etcd.releaseSelector" -}}
app.kubernetes.io/name: etcd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The pods of hooks and tests must not be behind the Services. */}}
{{- define "etcd.memberSelector" -}}
{{ include "etcd.releaseSelector" . }}
app.kubernetes.io/component: member
{{- end -}}

{{/* (list $ suffix), and optionally more labels. */}}
{{- define "etcd.metadata" -}}
{{- $ := first . -}}
name: {{ include "etcd.name" $ }}{{ index . 1 }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "etcd.releaseSelector" $ | nindent 2 }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
  helm.sh/chart: {{ printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_" }}
  {{- range slice . 2 | compact }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}
