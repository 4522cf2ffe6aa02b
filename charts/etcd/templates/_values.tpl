{{/*
Every template starts with this. It makes .Values whole, once: with the defaults of values that an
earlier release of the chart lacked, Bitnami's values under their names here, and `global`. It also
sets .Live, the StatefulSet that runs, and .Adopted, what a Bitnami release has handed down.
*/}}
{{- define "etcd.prepare" -}}
{{- if not (hasKey . "Live") -}}
{{- if and (hasKey .Values "diagnosticMode") (not (hasKey .Values "snapshots")) -}}
{{- fail "--reuse-values brings along every default of Bitnami's chart, and none of this one's; use --reset-then-reuse-values" -}}
{{- end -}}
{{- $values := deepCopy .Values -}}
{{- include "etcd.fillIn" (list $values (include "etcd.laterDefaults" . | fromYaml)) -}}
{{- $_ := set . "Values" $values -}}
{{- include "etcd.fromBitnamiValues" . -}}
{{- include "etcd.fromGlobal" .Values -}}
{{- $_ = set . "Live" (lookup "apps/v1" "StatefulSet" .Release.Namespace (include "etcd.name" .)) -}}
{{- $_ = set . "Adopted" (include "etcd.adopted" . | fromJson) -}}
{{- end -}}
{{- end -}}

{{/* `--reuse-values` keeps an earlier chart's values in place of values.yaml. */}}
{{- define "etcd.laterDefaults" -}}
image: { registry: "" }
auth: { users: [], rotateRootPassword: true }
tls:
  client: { auto: false, certKey: tls.crt, keyKey: tls.key, caKey: ca.crt }
  peer: { auto: false, certKey: tls.crt, keyKey: tls.key, caKey: ca.crt }
  certManager: { extraDnsNames: [], extraIpAddresses: [] }
persistence: { enabled: true, accessModes: [ReadWriteOnce], annotations: {} }
snapshots: { window: "", drill: { schedule: "", resources: {} } }
restore: { from: "", existingClaim: "" }
serviceAccount: { create: true, name: "" }
service: { port: 2379, nodePort: "" }
alerts: { drillMaxAgeHours: 50, runbookUrl: docs/runbooks.md }
dashboard: { enabled: false, labels: {} }
livenessProbe: {}
readinessProbe: {}
containerSecurityContext: {}
terminationGracePeriodSeconds: 30
commonLabels: {}
commonAnnotations: {}
memberLabels: {}
nameOverride: ""
global: {}
{{- end -}}

{{/* (list values defaults). Unlike `merge`, this keeps a value that is false or empty. */}}
{{- define "etcd.fillIn" -}}
{{- $values := first . -}}
{{- range $key, $default := last . -}}
{{- if kindIs "invalid" (index $values $key) -}}
{{- $_ := set $values $key $default -}}
{{- else if and (kindIs "map" $default) (kindIs "map" (get $values $key)) -}}
{{- include "etcd.fillIn" (list (get $values $key) $default) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* As in other charts, a global registry wins, and so does `global.storageClass`. */}}
{{- define "etcd.fromGlobal" -}}
{{- $global := .global -}}
{{- $_ := set .image "registry" ($global.imageRegistry | default .image.registry) -}}
{{- $secrets := list -}}
{{- range concat (default list $global.imagePullSecrets) (default list .imagePullSecrets) -}}
{{- $secrets = append $secrets (kindIs "map" . | ternary . (dict "name" .)) -}}
{{- end -}}
{{- $_ = set . "imagePullSecrets" (uniq $secrets) -}}
{{- range list .persistence .snapshots.volume -}}
{{- $_ = set . "storageClass" (coalesce $global.storageClass .storageClass $global.defaultStorageClass | default "") -}}
{{- end -}}
{{- end -}}

{{/* A size such as 1.5Gi, in bytes. The API server may write a size back in other units. */}}
{{- define "etcd.bytes" -}}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) -}}
{{- $bytes := trimSuffix $unit (toString .) | float64 -}}
{{- range until (get (dict "K" 1 "M" 2 "G" 3 "T" 4 "P" 5) (trunc 1 $unit | upper) | default 0) -}}
{{- $bytes = mulf $bytes (hasSuffix "i" $unit | ternary 1024 1000) -}}
{{- end -}}
{{- int64 $bytes -}}
{{- end -}}
