{{- include "etcd.prepare" . }}
{{- if .Values.alerts.enabled }}
{{- /* The operator names a PodMonitor's job so. */}}
{{- $ours := printf "job=\"%s/%s\"" .Release.Namespace (include "etcd.name" .) }}
{{- $runbook := printf "runbook_url: %s#" .Values.alerts.runbookUrl }}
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
            {{ $runbook }}lost-quorum
        - alert: EtcdMemberMissing
          expr: sum by (job) (etcd_server_has_leader{ {{- $ours -}} }) < {{ int .Values.replicaCount }}
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: A member of {{ include "etcd.name" . }} is down or cut off. See `etcd-init status`.
            {{ $runbook }}a-dead-node
        {{- end }}
        - alert: EtcdMemberWaiting
          expr: etcd_init_waiting_seconds{ {{- $ours -}} } > 300
          labels: { severity: warning }
          annotations:
            summary: "{{ $pod }} runs no etcd. Its log says what it waits for, and the way out."
            {{ $runbook }}a-dead-node
        - alert: EtcdDatabaseNearQuota
          expr: etcd_mvcc_db_total_size_in_bytes{ {{- $ours -}} } / etcd_server_quota_backend_bytes > 0.8
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: "{{ $pod }} has used 80% of its quota, at which writes stop."
            {{ $runbook }}a-full-database
        - alert: EtcdDatabaseFull
          expr: etcd_init_alarm{ {{- $ours -}} ,kind="NOSPACE"} == 1
          for: 1m
          labels: { severity: critical }
          annotations:
            summary: "{{ $pod }} has a NOSPACE alarm, and writes are refused."
            {{ $runbook }}a-full-database
        - alert: EtcdCorrupt
          expr: etcd_init_alarm{ {{- $ours -}} ,kind="CORRUPT"} == 1
          labels: { severity: critical }
          annotations:
            summary: "{{ $pod }} has a CORRUPT alarm, and writes are refused."
            {{ $runbook }}a-corrupt-alarm
        - alert: EtcdVolumeFilling
          expr: >-
            etcd_init_volume_free_bytes{ {{- $ours -}} } / etcd_init_volume_size_bytes < 0.1
            or predict_linear(etcd_init_volume_free_bytes{ {{- $ours -}} }[1h], 4 * 3600) < 0
            and etcd_init_volume_free_bytes / etcd_init_volume_size_bytes < 0.4
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: "The volume of {{ $pod }} is nearly full, or will be within four hours."
            {{ $runbook }}a-full-volume
        - alert: EtcdSlowDisk
          expr: histogram_quantile(0.99, rate(etcd_disk_wal_fsync_duration_seconds_bucket{ {{- $ours -}} }[5m])) > 0.25
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: "{{ $pod }} takes over 250 ms to flush its WAL, which slows writes and costs elections."
            {{ $runbook }}a-slow-member
        - alert: EtcdLeaderChangesOften
          expr: max by (job) (increase(etcd_server_leader_changes_seen_total{ {{- $ours -}} }[15m])) > {{ add 2 .Values.replicaCount }}
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: The leader of {{ include "etcd.name" . }} has changed more often than a roll explains.
            {{ $runbook }}a-slow-member
        - alert: EtcdRecoveryMayHaveLostWrites
          expr: time() - max by (job) (etcd_init_recovery_timestamp_seconds{ {{- $ours -}} }) < 3600
          labels: { severity: critical }
          annotations:
            summary: '{{ include "etcd.name" . }} was founded anew from a copy. The log line that starts with "Restoring" says what it may lack.'
            {{ $runbook }}all-volumes-lost
        - alert: EtcdCredentialsPending
          expr: etcd_init_credentials_pending{ {{- $ours -}} } == 1
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: "{{ $pod }} has a password, a user or a CA that the cluster lacks. `etcd-init status` says why."
            {{ $runbook }}rotations
        - alert: EtcdCertificateExpiring
          expr: etcd_init_certificate_expiry_timestamp_seconds{ {{- $ours -}} } - time() < 7 * 86400
          labels: { severity: warning }
          annotations:
            summary: "A certificate of {{ $pod }} expires within a week."
            {{ $runbook }}rotations
        {{- if and .Values.snapshots.enabled (gt (int .Values.replicaCount) 0) }}
        - alert: EtcdSnapshotOverdue
          expr: absent(time() - etcd_init_last_snapshot_timestamp_seconds{ {{- $ours -}} } < {{ int .Values.alerts.snapshotMaxAgeHours }} * 3600)
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: The store of {{ include "etcd.name" . }} has no recent snapshot. The leader's log says why.
            {{ $runbook }}stale-backups
        - alert: EtcdBackupFailing
          expr: increase(etcd_init_failed_saves_total{ {{- $ours -}} }[10m]) > 0
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: "{{ $pod }} keeps failing to save to the store. Its log says why."
            {{ $runbook }}stale-backups
        {{- if .Values.snapshots.window }}
        - alert: EtcdLogUnshipped
          expr: min by (job) (etcd_init_unshipped_age_seconds{ {{- $ours -}} }) > 60
          for: 2m
          labels: { severity: critical }
          annotations:
            summary: Writes to {{ include "etcd.name" . }} do not reach the store. The members' logs say why.
            {{ $runbook }}stale-backups
        - alert: EtcdLogHasHole
          expr: increase(etcd_init_log_holes_total{ {{- $ours -}} }[1h]) > 0
          labels: { severity: warning }
          annotations:
            summary: Some moments of {{ include "etcd.name" . }} cannot be restored. `etcd-init snapshot list` shows which.
            {{ $runbook }}stale-backups
        - alert: EtcdLogHasNoBase
          expr: absent(etcd_init_first_restorable_timestamp_seconds{ {{- $ours -}} })
          for: 15m
          labels: { severity: critical }
          annotations:
            summary: The store of {{ include "etcd.name" . }} has no base, so its log restores nothing. The leader's log says why.
            {{ $runbook }}stale-backups
        {{- end }}
        {{- if .Values.snapshots.drill.schedule }}
        {{- $hours := int .Values.alerts.drillMaxAgeHours }}
        - alert: EtcdDrillOverdue
          expr: time() - max by (job) (etcd_init_last_good_drill_timestamp_seconds{ {{- $ours -}} }) > {{ $hours }} * 3600
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: No recent drill of {{ include "etcd.name" . }} has passed. The last Job's log says why.
            {{ $runbook }}stale-backups
        - alert: EtcdDrillNeverPassed
          expr: absent(etcd_init_last_good_drill_timestamp_seconds{ {{- $ours -}} })
          for: {{ $hours }}h
          labels: { severity: warning }
          annotations:
            summary: No drill of {{ include "etcd.name" . }} has ever passed. The last Job's log says why.
            {{ $runbook }}stale-backups
        {{- end }}
        {{- end }}
{{- end }}
