{{/* The template of a member's pod. */}}
{{- define "etcd.memberPod" -}}
{{- $selector := dict "matchLabels" (include "etcd.memberSelector" . | fromYaml) -}}
metadata:
  labels:
    {{- merge dict $selector.matchLabels .Values.podLabels .Values.commonLabels | toYaml | nindent 4 }}
  {{- with merge dict .Values.podAnnotations .Values.commonAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- include "etcd.pod" . | nindent 2 }}
  serviceAccountName: {{ include "etcd.serviceAccount" . | quote }}
  automountServiceAccountToken: {{ .Values.conditions.enabled }}
  terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds | default 30 | int }}
  {{- /* Nodes go by affinity: of two spread constraints, the scheduler heeds neither on a node that has no zone. */}}
  {{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $selector }}
  {{- $rules := dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 100 "podAffinityTerm" $apart)) }}
  {{- if eq .Values.spread "required" }}
  {{- $rules = dict "requiredDuringSchedulingIgnoredDuringExecution" (list $apart) }}
  {{- end }}
  affinity:
    {{- merge (deepCopy .Values.affinity) (dict "podAntiAffinity" $rules) | toYaml | nindent 4 }}
  topologySpreadConstraints:
    {{- $zones := dict "topologyKey" "topology.kubernetes.io/zone" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" }}
    {{- range .Values.topologySpreadConstraints | default (list $zones) }}
    - {{ merge (deepCopy .) (hasKey . "labelSelector" | ternary dict (dict "labelSelector" $selector)) | toJson }}
    {{- end }}
  {{- with concat (include "etcd.volumeOwner" . | fromYamlArray) (default list .Values.initContainers) }}
  initContainers:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  containers:
    - name: etcd
      {{- include "etcd.container" . | nindent 6 }}
      {{- include "etcd.memberEnv" . | nindent 6 }}
      ports:
        - { name: client, containerPort: 2379 }
        - { name: peer, containerPort: 2380 }
        - { name: etcd-metrics, containerPort: 2381 }
        - { name: init, containerPort: 2382 }
      {{- range $name, $probe := include "etcd.probes" . | fromYaml }}
      {{ $name }}: {{ toJson $probe }}
      {{- end }}
      resources:
        {{- toYaml .Values.resources | nindent 8 }}
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - { name: data, mountPath: /bitnami/etcd }
        {{- include "etcd.memberMounts" . | nindent 8 }}
    {{- with .Values.sidecars }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  volumes:
    {{- if not .Values.persistence.enabled }}
    - { name: data, emptyDir: {} }
    {{- end }}
    {{- include "etcd.memberVolumes" . | nindent 4 }}
{{- end -}}

{{/* Liveness passes without quorum, while the init waits, and while etcd loads. */}}
{{- define "etcd.probes" -}}
{{- $live := dict "httpGet" (dict "path" "/livez" "port" "init") "periodSeconds" 10 "timeoutSeconds" 5 "failureThreshold" 6 }}
{{- $ready := dict "httpGet" (dict "path" "/readyz" "port" "init") "periodSeconds" 3 "timeoutSeconds" 3 "failureThreshold" 3 }}
{{- range $name, $probe := dict "livenessProbe" $live "readinessProbe" $ready }}
{{- $given := get $.Values $name }}
{{- if ne (toString $given.enabled) "false" }}
{{ $name }}: {{ merge (omit $given "enabled") $probe | toJson }}
{{- end }}
{{- end }}
{{- end -}}

{{/* How long a member that leaves takes to drop out of the Service. */}}
{{- define "etcd.drainTime" -}}
{{- with (include "etcd.probes" . | fromYaml).readinessProbe -}}
{{ mul .periodSeconds .failureThreshold | add 5 }}s
{{- else -}}
0s
{{- end -}}
{{- end -}}

{{/* Bitnami's `volumePermissions`, for storage that ignores fsGroup. */}}
{{- define "etcd.volumeOwner" -}}
{{- if dig "enabled" false (default dict .Values.volumePermissions) }}
{{- $image := .Values.volumePermissions.image | default .Values.image }}
{{- $ids := .Values.podSecurityContext }}
- name: volume-permissions
  image: {{ include "etcd.image" (list (.Values.global.imageRegistry | default $image.registry) $image) }}
  imagePullPolicy: {{ $image.pullPolicy | default "IfNotPresent" }}
  command: [chown, -R, "{{ int (default 1001 $ids.runAsUser) }}:{{ int (default 1001 $ids.fsGroup) }}", /bitnami/etcd]
  securityContext: { runAsUser: 0, runAsNonRoot: false }
  resources: {{ toJson (default dict .Values.volumePermissions.resources) }}
  volumeMounts:
    - { name: data, mountPath: /bitnami/etcd }
{{- end }}
{{- end -}}
