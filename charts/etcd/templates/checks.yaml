{{- include "etcd.prepare" . }}
{{- /* What the schema cannot say clearly. */ -}}
{{- with .Values }}
{{- range $side := list "client" "peer" }}
{{- $tls := get $.Values.tls $side }}
{{- if and $tls.enabled (not $tls.secretName) (not $tls.auto) (not $.Values.tls.certManager.enabled) }}
{{- fail (printf "tls.%s.enabled=true has no certificate; set tls.%[1]s.secretName, or tls.certManager.enabled=true" $side) }}
{{- end }}
{{- if and $tls.secretName (not $tls.enabled) }}
{{- fail (printf "tls.%s.secretName=%s would not be used; set tls.%[1]s.enabled=true" $side $tls.secretName) }}
{{- end }}
{{- end }}
{{- if and .tls.certManager.enabled (not .tls.client.enabled) (not .tls.peer.enabled) }}
{{- fail "tls.certManager.enabled=true would issue nothing; set tls.client.enabled=true or tls.peer.enabled=true" }}
{{- end }}
{{- if and .tls.client.requireCertificate (not .tls.client.enabled) }}
{{- fail "tls.client.requireCertificate=true needs TLS; set tls.client.enabled=true" }}
{{- end }}
{{- if and .auth.rootPassword .auth.existingSecret }}
{{- fail "auth.rootPassword and auth.existingSecret are both set; keep one" }}
{{- end }}
{{- if and (or .snapshots.s3.url .snapshots.volume.existingClaim) (not .snapshots.enabled) }}
{{- fail "a snapshot store is named, and would not be used; set snapshots.enabled=true" }}
{{- end }}
{{- if and (or .snapshots.window .snapshots.drill.schedule) (not .snapshots.enabled) }}
{{- fail "snapshots.window and snapshots.drill.schedule need a store; set snapshots.enabled=true" }}
{{- end }}
{{- if and .auth.users (not .auth.enabled) }}
{{- fail "auth.users would have no effect; set auth.enabled=true" }}
{{- end }}
{{- if and .restore.from (eq (hasPrefix "s3://" .restore.from) (not (empty .restore.existingClaim))) }}
{{- fail "restore.from is an s3:// URL, or else a path in restore.existingClaim; give one of the two" }}
{{- end }}
{{- if and .alerts.enabled (not .podMonitor.enabled) }}
{{- fail "alerts.enabled=true would have no metrics; set podMonitor.enabled=true" }}
{{- end }}
{{- end }}
