# All that scaling takes. 0 stops the cluster and keeps its data.
replicaCount: 3

image:
  # None is published. Build it, push it to your registry, and name it here.
  repository: etcd-init
  # etcd's minor version. Raise it by one at a time.
  tag: "3.5"
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

auth:
  enabled: true
  # With neither of the next two, a random password is made once, in the Secret NAME-root.
  # It is set at the first start: to change it later, run `etcdctl user passwd root` first.
  rootPassword: ""
  existingSecret: ""
  passwordKey: password
  # A key of existingSecret with 32 or more random bytes, to sign tokens with. The random Secret has
  # one. Without it etcd's simple tokens are used, and clients must log in again after a recovery.
  tokenKey: ""

# Choose this at the install. Each Secret has tls.crt, tls.key and ca.crt, for both server and client
# use, and names NAME-headless.NAMESPACE.svc.DOMAIN and *.NAME-headless.NAMESPACE.svc.DOMAIN.
tls:
  client:
    enabled: false
    secretName: ""
    # Clients need a certificate from ca.crt.
    requireCertificate: false
  peer:
    enabled: false
    secretName: ""
  # Issues the Secrets that are not named above.
  certManager:
    enabled: false
    # Without one, the chart makes a CA for each side.
    issuerRef: {}

persistence:
  size: 8Gi
  storageClass: ""

compaction:
  mode: periodic
  retention: 1h
# Defragment when this much of the db is free space. 0 is never.
defragThreshold: 50%

snapshots:
  enabled: false
  interval: 1h
  # Ships each write within a second, and restores any moment of this span, like 7d. Empty is off.
  window: ""
  # A CronJob that proves the backups by restoring them in private.
  drill:
    # Like "17 3 * * *". Empty is off.
    schedule: ""
    # It needs as much memory as a member, and room for three copies of the db.
    resources:
      requests: { cpu: 100m, memory: 256Mi }
  keep:
    # Besides the freshest.
    older: 2
    hourly: 24
    daily: 7
    weekly: 0
  compression: none
  # A Secret whose key `identity` is what age-keygen writes. Snapshots are encrypted to it.
  encryptionSecret: ""
  # Every member mounts it. It is used unless s3.url is set, and outlives an uninstall.
  volume:
    existingClaim: ""
    size: 8Gi
    storageClass: ""
    accessMode: ReadWriteMany
  s3:
    # s3://bucket/prefix
    url: ""
    endpoint: ""
    region: ""
    # Has AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. For a role, annotate the service account.
    existingSecret: ""

recovery:
  # When most volumes are lost, found the cluster anew from the freshest survivor or snapshot.
  enabled: false

# The hook that changes the member list before replicaCount does. It needs quorum.
scaleHook:
  enabled: true

# Puts the EtcdIsVoter condition on each pod. Only then do pods get a service account token.
conditions:
  enabled: false
serviceAccount:
  annotations: {}

service:
  type: ClusterIP
  annotations: {}

networkPolicy:
  enabled: false
  # Who may reach the client port and UDP port 2380, and who the two metrics ports, as NetworkPolicy peers.
  clients:
    - podSelector: {}
  monitors:
    - namespaceSelector: {}

# Both need the Prometheus operator.
podMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
  # Keep it above snapshots.interval.
  drillMaxAgeHours: 50
  snapshotMaxAgeHours: 3

# Over nodes: preferred, or required. Zones are always preferred.
spread: preferred
disruptionBudget:
  enabled: true

resources:
  requests:
    cpu: 100m
    memory: 256Mi
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1001
  runAsGroup: 1001
  fsGroup: 1001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault

# Any variable of etcd-init's or etcd's, such as ETCD_QUOTA_BACKEND_BYTES: 8589934592.
env: {}
envFrom: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
# For the pods of hooks and tests, which must not get a sidecar that never ends.
jobAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

clusterDomain: cluster.local
# NAME, by default RELEASE-etcd.
fullnameOverride: ""
