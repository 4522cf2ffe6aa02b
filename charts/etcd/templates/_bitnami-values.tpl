{{/*
Bitnami's names for values, as a release that is adopted has them, and as parent charts set them.
Each is given its name here, or fails the render. Any other key is a typo, or a parent's own.
*/}}
{{- define "etcd.fromBitnamiValues" -}}
{{- $values := .Values -}}
{{- $given := deepCopy $values -}}
{{- $renamed := include "etcd.renamedValues" . | fromYaml -}}
{{- range $from, $to := $renamed -}}
{{- $found := $given -}}
{{- range splitList "." $from }}{{ $found = index (kindIs "map" $found | ternary $found dict) . }}{{ end -}}
{{- if and $to (not (kindIs "invalid" $found)) (ne (toString $found) "") -}}
{{- $section := $values -}}
{{- range splitList "." $to | initial }}{{ $section = get $section . }}{{ end -}}
{{- $_ := set $section (splitList "." $to | last) $found -}}
{{- end -}}
{{- end -}}
{{- include "etcd.reshapeBitnamiValues" $values -}}

{{- $names := include "etcd.valueNames" . | fromYaml -}}
{{- $_ := set $names "known" (concat $names.known (keys $renamed)) -}}
{{- $_ = set $names "isRoot" (contains "/charts/" .Template.BasePath | not) -}}
{{- $problems := include "etcd.unusedValues" (list $names "" $given) | trim -}}
{{- if regexMatch "(^|/)(bitnami[a-z]*|milvusdb|openebs)/etcd$" $values.image.repository -}}
{{- $problems = printf "%s\nimage.repository=%s has no etcd-init; name this project's image, and its image.tag" $problems $values.image.repository | trim -}}
{{- end -}}
{{- if eq (toString $values.image.tag) "latest" -}}
{{- $problems = printf "%s\nimage.tag=latest could skip a version of etcd; name a minor version, such as 3.5" $problems | trim -}}
{{- end -}}
{{- with $problems }}{{ fail (printf "the etcd chart cannot honour these values:\n%s" .) }}{{ end -}}
{{- end -}}

{{/* A later row wins. One with no name here asks for what the chart does anyway, or is reshaped below. */}}
{{- define "etcd.renamedValues" -}}
auth.rbac.rootPassword: auth.rootPassword
auth.rbac.existingSecret: auth.existingSecret
auth.rbac.existingSecretPasswordKey: auth.passwordKey
{{- range list "client" "peer" }}
auth.{{ . }}.secureTransport: tls.{{ . }}.enabled
auth.{{ . }}.useAutoTLS: tls.{{ . }}.auto
auth.{{ . }}.existingSecret: tls.{{ . }}.secretName
auth.{{ . }}.certFilename: ""
auth.{{ . }}.certKeyFilename: ""
auth.{{ . }}.caFilename: ""
{{- end }}
auth.client.enableAuthentication: tls.client.requireCertificate
auth.peer.enableAuthentication: ""
auth.rbac.create: ""
auth.rbac.enabled: ""
auth.rbac.allowNoneAuthentication: ""
auth.token.enabled: ""
autoCompactionMode: compaction.mode
autoCompactionRetention: compaction.retention
extraEnvVars: ""
extraEnvVarsCM: ""
extraEnvVarsSecret: ""
image.debug: env.BITNAMI_DEBUG
image.pullSecrets: ""
initialClusterState: ""
initialClusterToken: env.ETCD_INITIAL_CLUSTER_TOKEN
logLevel: env.ETCD_LOG_LEVEL
maxProcs: env.GOMAXPROCS
pdb.create: disruptionBudget.enabled
persistence.accessMode: ""
podAntiAffinityPreset: ""
preUpgradeJob.enabled: scaleHook.enabled
removeMemberOnContainerTermination: ""
service.nodePorts.client: service.nodePort
service.nodePorts.clientPort: service.nodePort
service.ports.client: service.port
volumePermissions: ""
{{- end -}}

{{- define "etcd.reshapeBitnamiValues" -}}
{{- $_ := 0 -}}
{{- with .auth.rbac -}}
{{- if or (hasKey . "create") (hasKey . "enabled") }}{{ $_ = set $.auth "enabled" (or .create .enabled false) }}{{ end -}}
{{- if and .existingSecret (not .existingSecretPasswordKey) }}{{ $_ = set $.auth "passwordKey" "etcd-root-password" }}{{ end -}}
{{- /* A parent looks for the password where Bitnami's chart keeps it. */ -}}
{{- $_ = set $.auth "isNamedAsBitnamis" true -}}
{{- end -}}
{{- $_ = set .auth "signsTokens" (dig "token" "enabled" true .auth) -}}
{{- range $side := list "client" "peer" -}}
{{- with get $.auth $side -}}
{{- $tls := get $.tls $side -}}
{{- $_ = set $tls "certKey" (.certFilename | default "cert.pem") -}}
{{- $_ = set $tls "keyKey" (.certKeyFilename | default "key.pem") -}}
{{- $_ = set $tls "caKey" (.caFilename | default (.enableAuthentication | default false | ternary "ca.crt" "")) -}}
{{- end -}}
{{- end -}}
{{- range .extraEnvVars -}}
{{- $_ = set $.env .name (hasKey . "valueFrom" | ternary (pick . "valueFrom") (toString .value)) -}}
{{- end -}}
{{- range $kind, $name := dict "configMapRef" .extraEnvVarsCM "secretRef" .extraEnvVarsSecret -}}
{{- if $name }}{{ $_ = set $ "envFrom" (append $.envFrom (dict $kind (dict "name" $name))) }}{{ end -}}
{{- end -}}
{{- $_ = set . "imagePullSecrets" (concat (default list .imagePullSecrets) (default list .image.pullSecrets)) -}}
{{- with .persistence.accessMode }}{{ $_ = set $.persistence "accessModes" (list .) }}{{ end -}}
{{- if eq (toString .podAntiAffinityPreset) "hard" }}{{ $_ = set . "spread" "required" }}{{ end -}}
{{- end -}}

{{/*
`known` is this chart's own; the schema checks what lies below each. `same` is Bitnami's with the
value that holds here. `bitnami` is the rest of Bitnami's, which must not pass for a parent's own.
*/}}
{{- define "etcd.valueNames" -}}
known: [
  affinity, alerts, allowUnsafeRoll, auth.enabled, auth.existingSecret, auth.passwordKey, auth.rootPassword,
  auth.rotateRootPassword, auth.tokenKey, auth.users, clusterDomain, commonAnnotations, commonLabels, compaction,
  conditions, containerSecurityContext, dashboard, defragThreshold, disruptionBudget, enabled, env, envFrom,
  extraVolumeMounts, extraVolumes, fullnameOverride, global, image.digest, image.pullPolicy, image.registry,
  image.repository, image.tag, imagePullSecrets, initContainers, jobAnnotations, livenessProbe, memberLabels,
  nameOverride, networkPolicy.clients, networkPolicy.enabled, networkPolicy.monitors, nodeSelector,
  persistence.accessModes, persistence.annotations, persistence.enabled, persistence.size, persistence.storageClass,
  podAnnotations, podLabels, podMonitor, podSecurityContext, priorityClassName, readinessProbe, recovery, replicaCount,
  resources, restore, scaleHook, service.annotations, service.nodePort, service.port, service.type,
  serviceAccount.annotations, serviceAccount.create, serviceAccount.name, sidecars, snapshots, spread,
  terminationGracePeriodSeconds, tls, tolerations, topologySpreadConstraints]
same:
  auth.token.type: jwt
  containerPorts.client: 2379
  containerPorts.peer: 2380
  networkPolicy.allowExternal: true
  networkPolicy.allowExternalEgress: true
  podManagementPolicy: Parallel
  resourcesPreset: none
  service.enabled: true
  service.peerPort: 2380
  service.ports.peer: 2380
  updateStrategy.type: RollingUpdate
bitnami: [
  args, auth.client, auth.peer, auth.rbac, auth.token, automountServiceAccountToken, command, configuration,
  containerPorts, customLivenessProbe, customReadinessProbe, customStartupProbe, defrag, diagnosticMode,
  disasterRecovery, existingConfigmap, extraDeploy, extraVolumeClaimTemplates, hostAliases, kubeVersion,
  lifecycleHooks, metrics, namespaceOverride, networkPolicy, nodeAffinityPreset, pdb, persistence.labels,
  persistence.selector, persistentVolumeClaimRetentionPolicy, podAffinityPreset, podManagementPolicy, preUpgradeJob,
  runtimeClassName, schedulerName, service, serviceAccount, shareProcessNamespace,
  startFromSnapshot, startupProbe, updateStrategy, usePasswordFiles]
instead:
  defrag: defragThreshold
  disasterRecovery: snapshots and recovery
  metrics: podMonitor and alerts
  networkPolicy: networkPolicy.clients
  startFromSnapshot: restore
{{- end -}}

{{/* (list names prefix section): a line for each value in it that would have no effect. */}}
{{- define "etcd.unusedValues" -}}
{{- $names := first . -}}
{{- $prefix := index . 1 -}}
{{- range $key, $value := last . -}}
{{- $path := printf "%s%s" $prefix $key -}}
{{- $isBitnamis := false -}}
{{- range $names.bitnami }}{{ $isBitnamis = or $isBitnamis (hasPrefix (printf "%s." .) (printf "%s." $path)) }}{{ end -}}
{{- if has $path $names.known -}}
{{- else if hasKey $names.same $path -}}
{{- if ne (toString $value) (toString (get $names.same $path)) }}
{{ $path }}={{ $value }} is not supported; it is always {{ get $names.same $path }}
{{- end -}}
{{- else if kindIs "map" $value -}}
{{- /* The rest of a section of Bitnami's that is turned off means nothing there either. */ -}}
{{- $isOff := and $isBitnamis (not $prefix) (hasKey $names.instead $path) (ne $path "networkPolicy") (eq (toString $value.enabled) "false") -}}
{{- if not $isOff }}{{ include "etcd.unusedValues" (list $names (printf "%s." $path) $value) }}{{ end -}}
{{- else if and $isBitnamis $value }}
{{ $path }} is not supported; leave it out{{ with get $names.instead (splitList "." $path | first) }}, and see {{ . }}{{ end }}
{{- else if and $names.isRoot (not $isBitnamis) }}
{{ $path }} is no value of this chart; see values.yaml
{{- end -}}
{{- end -}}
{{- end -}}

{{/* APISIX finds its etcd's Secret by this name from Bitnami's library. It gives any chart its usual name. */}}
{{- define "common.names.fullname" -}}
{{- $name := .Values.nameOverride | default .Chart.Name -}}
{{- $usual := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- .Values.fullnameOverride | default $usual | trunc 63 | trimSuffix "-" -}}
{{- end -}}
