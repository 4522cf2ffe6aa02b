{{- include "etcd.prepare" . }}
{{- with .Values.snapshots.drill.schedule }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "etcd.metadata" (list $ "-drill") | nindent 2 }}
spec:
  schedule: {{ quote . }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A drill that passes only at its second try leaves a doubt.
      backoffLimit: 0
      template:
        metadata:
          {{- include "etcd.jobPodMetadata" $ | nindent 10 }}
        spec:
          {{- include "etcd.pod" $ | nindent 10 }}
          restartPolicy: Never
          # It may have the role that opens the bucket.
          serviceAccountName: {{ include "etcd.serviceAccount" $ | quote }}
          automountServiceAccountToken: false
          containers:
            - name: drill
              {{- include "etcd.container" $ | nindent 14 }}
              args: [snapshot, drill]
              {{- $asDrill := deepCopy $.Values }}
              {{- $_ := set $asDrill.conditions "enabled" false }}
              {{- include "etcd.memberEnv" (dict "Values" $asDrill "Release" $.Release "Chart" $.Chart "Adopted" $.Adopted) | nindent 14 }}
              resources: {{ toJson (default dict $.Values.snapshots.drill.resources) }}
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - { name: data, mountPath: /bitnami/etcd }
                {{- include "etcd.memberMounts" $ | nindent 16 }}
          volumes:
            - { name: data, emptyDir: {} }
            {{- include "etcd.memberVolumes" $ | nindent 12 }}
{{- end }}
