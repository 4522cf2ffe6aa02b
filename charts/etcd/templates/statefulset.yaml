{{- $name := include "etcd.name" . }}

{{- /* A stopped cluster cannot change its member list, so it remembers its size. */}}
{{- $members := int .Values.replicaCount }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
{{- $before := dig "metadata" "annotations" "etcd-init/members" "0" . | int }}
{{- if eq $members 0 }}
{{- $members = $before }}
{{- else if and (eq (int .spec.replicas) 0) (ne $before 0) (ne $before $members) }}
{{- fail (printf "replicaCount=%d: the cluster was stopped with %d members; set replicaCount=%[2]d first, and scale once it runs" $members $before) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "etcd.metadata" (list . "") | nindent 2 }}
  annotations:
    etcd-init/members: {{ $members | quote }}
spec:
  replicas: {{ int .Values.replicaCount }}
  serviceName: {{ $name }}-headless
  # A first boot and a recovery wait for every member.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "etcd.memberSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "etcd.memberSelector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "etcd.pod" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: {{ .Values.conditions.enabled }}
      {{- $selector := dict "matchLabels" (include "etcd.memberSelector" . | fromYaml) }}
      {{- $affinity := deepCopy .Values.affinity }}
      {{- if eq .Values.spread "required" }}
      {{- $apart := list (dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $selector) }}
      {{- $_ := merge $affinity (dict "podAntiAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" $apart)) }}
      {{- end }}
      {{- with $affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            {{- toYaml $selector | nindent 12 }}
        {{- end }}
      containers:
        - name: etcd
          {{- include "etcd.container" . | nindent 10 }}
          {{- include "etcd.memberEnv" . | nindent 10 }}
          ports:
            - { name: client, containerPort: 2379 }
            - { name: peer, containerPort: 2380 }
            - { name: etcd-metrics, containerPort: 2381 }
            - { name: init, containerPort: 2382 }
          # It passes without quorum, while the init waits, and while etcd loads.
          livenessProbe:
            httpGet: { path: /livez, port: init }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: init }
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: data, mountPath: /bitnami/etcd }
            {{- include "etcd.memberMounts" . | nindent 12 }}
      volumes:
        {{- include "etcd.memberVolumes" . | nindent 8 }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size | quote }}
