{{/*
A Bitnami release has the same names, claims and addresses as one of this chart. So `helm upgrade`
adopts it, by keeping what cannot change: its selector, its Secrets and its token.
*/}}

{{/* Not empty while the StatefulSet that runs is still Bitnami's. */}}
{{- define "etcd.isAdopting" -}}
{{- if and .Live (not (dig "metadata" "annotations" "etcd-init/members" "" .Live)) }}yes{{ end -}}
{{- end -}}

{{/* The variables of that StatefulSet's members, by name. */}}
{{- define "etcd.liveEnv" -}}
{{- $env := dict -}}
{{- range (first .Live.spec.template.spec.containers).env }}{{ $_ := set $env .name . }}{{ end -}}
{{- toJson $env -}}
{{- end -}}

{{/* As JSON. From then on the headless Service has it, which outlives a StatefulSet that is made anew. */}}
{{- define "etcd.adopted" -}}
{{- if include "etcd.isAdopting" . -}}
{{- $env := include "etcd.liveEnv" . | fromJson -}}
{{- $secrets := dict -}}
{{- range .Live.spec.template.spec.volumes -}}
{{- $source := dig "projected" "sources" (list dict) . | first -}}
{{- $_ := set $secrets .name (dig "secret" "secretName" (dig "secret" "name" "" $source) .) -}}
{{- end -}}
{{- $facts := dict "labels" .Live.spec.selector.matchLabels "env" dict -}}
{{- with dig "ETCD_ROOT_PASSWORD" "valueFrom" "secretKeyRef" dict $env -}}
{{- $_ := set $facts "password" (pick . "name" "key") -}}
{{- end -}}
{{- with dig "ETCD_ROOT_PASSWORD_FILE" "value" "" $env -}}
{{- $_ := set $facts "password" (dict "name" (get $secrets "etcd-secrets") "key" (base .)) -}}
{{- end -}}
{{- /* Members must all sign alike, or each would refuse the others' tokens during the roll. */ -}}
{{- $token := dig "ETCD_AUTH_TOKEN" "value" "simple" $env -}}
{{- $_ := set $facts.env "ETCD_AUTH_TOKEN" (replace "/opt/bitnami/etcd/certs/token/" "/etc/etcd/token/" $token) -}}
{{- with get $secrets "etcd-jwt-token" }}{{ $_ = set $facts "tokenSecret" . }}{{ end -}}
{{- with dig "ETCD_INITIAL_CLUSTER_TOKEN" "value" "" $env }}{{ $_ = set $facts.env "ETCD_INITIAL_CLUSTER_TOKEN" . }}{{ end -}}
{{- toJson $facts -}}
{{- else -}}
{{- lookup "v1" "Service" .Release.Namespace (printf "%s-headless" (include "etcd.name" .)) | dig "metadata" "annotations" "etcd-init/adopted" "{}" -}}
{{- end -}}
{{- end -}}

{{/* A line for each reason why the release that runs cannot be adopted with these values. */}}
{{- define "etcd.adoptionObstacles" -}}
{{- $spec := .Live.spec -}}
{{- $container := first $spec.template.spec.containers -}}
{{- $env := include "etcd.liveEnv" . | fromJson -}}
{{- $ours := merge (deepCopy .Values.env) (include "etcd.settings" . | fromYaml) -}}
{{- if ne (int $spec.replicas) (int .Values.replicaCount) }}
it has {{ $spec.replicas }} members; set replicaCount={{ $spec.replicas }}, and scale afterwards
{{- else if ne (dig "status" "readyReplicas" 0 .Live | int) (int $spec.replicas) }}
not all of its members are ready; mend that first
{{- end }}
{{- if ne $spec.podManagementPolicy "Parallel" }}
its podManagementPolicy is {{ $spec.podManagementPolicy }}, which cannot change; move by a snapshot and restore.from
{{- end }}
{{- if ne (len (default list $spec.volumeClaimTemplates)) 1 }}
it does not have exactly one claim for each member; move by a snapshot and restore.from
{{- end }}
{{- $theirs := regexReplaceAll "^.*:" (splitList "@" $container.image | first) "" | regexFind "3\\.[0-9]+" -}}
{{- $wanted := toString .Values.image.tag | regexFind "3\\.[0-9]+" -}}
{{- if and $theirs $wanted (ne $theirs $wanted) }}
it runs etcd {{ $theirs }}; set image.tag={{ $theirs }}, and upgrade afterwards
{{- end }}
{{- if and .Adopted.password (not .Values.auth.enabled) }}
it has a root password; set auth.enabled=true
{{- else if and .Values.auth.enabled (not .Adopted.password) }}
it has no root password, and its clients would be locked out; set auth.enabled=false
{{- else if .Adopted.password }}
{{- $current := lookup "v1" "Secret" .Release.Namespace .Adopted.password.name | dig "data" .Adopted.password.key "" }}
{{- $named := lookup "v1" "Secret" .Release.Namespace (include "etcd.passwordSecret" .) | dig "data" (include "etcd.passwordKey" .) "" }}
{{- if ne $current (include "etcd.givenPassword" . | default $named) }}
its root password is the one in the Secret {{ .Adopted.password.name }}; leave out auth.rootPassword and auth.existingSecret
{{- end }}
{{- end }}
{{- range list "ETCD_INITIAL_ADVERTISE_PEER_URLS" "ETCD_LISTEN_CLIENT_URLS" }}
{{- if ne (dig . "value" "" $env) (get $ours .) }}
its {{ . }} is {{ dig . "value" "" $env }}, and would be {{ get $ours . }}; give tls and clusterDomain their values, as --reset-then-reuse-values does
{{- end }}
{{- end }}
{{- range $spec.template.spec.volumes }}
{{- $side := trimPrefix "etcd-" .name | trimSuffix "-certs" }}
{{- if and (has $side (list "client" "peer")) (ne .secret.secretName (include "etcd.tlsSecret" (list $ $side))) }}
its {{ $side }} certificates are in the Secret {{ .secret.secretName }}; set tls.{{ $side }}.secretName to that
{{- end }}
{{- end }}
{{- range $name, $variable := $env }}
{{- if and (regexMatch "^ETCD_(PEER_)?(CERT|KEY|TRUSTED_CA)_FILE$" $name) (hasKey $ours $name) }}
{{- if ne (base $variable.value) (base (get $ours $name)) }}
its {{ $name }} is the key {{ base $variable.value }}; name that under tls, as certKey, keyKey or caKey
{{- end }}
{{- else if and (hasPrefix "ETCD_" $name) (not (hasKey $ours $name)) (not (regexMatch "^ETCD_(ON_K8S|DATA_DIR|LOG_LEVEL|ROOT_PASSWORD|AUTH_TOKEN|INITIAL_CLUSTER_STATE|START_FROM_SNAPSHOT|INIT_SNAPSHOT.*|DISABLE_PRESTOP|PEER_CLIENT_CERT_AUTH)$" $name)) }}
it has {{ $name }}, which would be dropped; set env.{{ $name }}
{{- end }}
{{- end }}
{{- if and (eq (dig "ETCD_DISASTER_RECOVERY" "value" "no" $env) "yes") (not .Values.snapshots.enabled) }}
its snapshots would stop; set snapshots.enabled=true, recovery.enabled=true and snapshots.volume.existingClaim
{{- end }}
{{- end -}}
