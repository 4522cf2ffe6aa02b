{{- if .Values.alerts.enabled }}
{{- /* The operator names a PodMonitor's job so. */}}
{{- $ours := printf "job=\"%s/%s\"" .Release.Namespace (include "etcd.name" .) }}
{{- $pod := "{{ $labels.pod }}" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "etcd.metadata" (list . "" .Values.alerts.labels) | nindent 2 }}
spec:
  groups:
    - name: etcd
      rules:
        {{- if gt (int .Values.replicaCount) 0 }}
        - alert: EtcdNoQuorum
          expr: absent(etcd_server_has_leader{ {{- $ours -}} } == 1)
          for: 2m
          labels: { severity: critical }
          annotations:
            summary: No member of {{ include "etcd.name" . }} has a leader. Their logs say what they wait for.
        - alert: EtcdMemberMissing
          expr: sum by (job) (etcd_server_has_leader{ {{- $ours -}} }) < {{ int .Values.replicaCount }}
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: A member of {{ include "etcd.name" . }} is down or cut off. See `etcd-init status`.
        {{- end }}
        - alert: EtcdMemberWaiting
          expr: etcd_init_waiting_seconds{ {{- $ours -}} } > 300
          labels: { severity: warning }
          annotations:
            summary: "{{ $pod }} runs no etcd. Its log says what it waits for, and the way out."
        - alert: EtcdDatabaseNearQuota
          expr: etcd_mvcc_db_total_size_in_bytes{ {{- $ours -}} } / etcd_server_quota_backend_bytes > 0.8
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: "{{ $pod }} has used 80% of its quota, at which writes stop."
        - alert: EtcdCertificateExpiring
          expr: etcd_init_certificate_expiry_timestamp_seconds{ {{- $ours -}} } - time() < 7 * 86400
          labels: { severity: warning }
          annotations:
            summary: "A certificate of {{ $pod }} expires within a week."
        {{- if and .Values.snapshots.enabled (gt (int .Values.replicaCount) 0) }}
        - alert: EtcdSnapshotOverdue
          expr: absent(time() - etcd_init_last_snapshot_timestamp_seconds{ {{- $ours -}} } < {{ int .Values.alerts.snapshotMaxAgeHours }} * 3600)
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: The store of {{ include "etcd.name" . }} has no recent snapshot. The leader's log says why.
        - alert: EtcdBackupFailing
          expr: increase(etcd_init_failed_saves_total{ {{- $ours -}} }[10m]) > 0
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: "{{ $pod }} keeps failing to save to the store. Its log says why."
        {{- if .Values.snapshots.window }}
        - alert: EtcdLogUnshipped
          expr: min by (job) (etcd_init_unshipped_age_seconds{ {{- $ours -}} }) > 60
          for: 2m
          labels: { severity: critical }
          annotations:
            summary: Writes to {{ include "etcd.name" . }} do not reach the store. The members' logs say why.
        - alert: EtcdLogHasHole
          expr: increase(etcd_init_log_holes_total{ {{- $ours -}} }[1h]) > 0
          labels: { severity: warning }
          annotations:
            summary: Some moments of {{ include "etcd.name" . }} cannot be restored. `etcd-init snapshot list` shows which.
        - alert: EtcdLogHasNoBase
          expr: absent(etcd_init_first_restorable_timestamp_seconds{ {{- $ours -}} })
          for: 15m
          labels: { severity: critical }
          annotations:
            summary: The store of {{ include "etcd.name" . }} has no base, so its log restores nothing. The leader's log says why.
        {{- end }}
        {{- if dig "drill" "schedule" "" .Values.snapshots }}
        {{- $hours := .Values.alerts.drillMaxAgeHours | default 50 | int }}
        - alert: EtcdDrillOverdue
          expr: time() - max by (job) (etcd_init_last_good_drill_timestamp_seconds{ {{- $ours -}} }) > {{ $hours }} * 3600
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: No recent drill of {{ include "etcd.name" . }} has passed. The last Job's log says why.
        - alert: EtcdDrillNeverPassed
          expr: absent(etcd_init_last_good_drill_timestamp_seconds{ {{- $ours -}} })
          for: {{ $hours }}h
          labels: { severity: warning }
          annotations:
            summary: No drill of {{ include "etcd.name" . }} has ever passed. The last Job's log says why.
        {{- end }}
        {{- end }}
{{- end }}
