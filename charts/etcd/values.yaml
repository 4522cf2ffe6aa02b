# All that scaling takes. 0 stops the cluster and keeps its data.
replicaCount: 3

image:
  # None is published. Build it, push it to your registry, and name it here.
  registry: ""
  repository: etcd-init
  # etcd's minor version. Raise it by one at a time.
  tag: "3.5"
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

auth:
  enabled: true
  # With neither of the next two, a random password is made once, in the Secret NAME-root.
  rootPassword: ""
  existingSecret: ""
  passwordKey: password
  # A key of existingSecret with 32 or more random bytes, to sign tokens with. The random Secret has
  # one. Without it etcd's simple tokens are used, and clients must log in again after a recovery.
  tokenKey: ""
  # To change the password is to change its Secret.
  rotateRootPassword: true
  # Each gets the keys with its prefix, and a Secret NAME-user-app with a username and a password:
  #   - { name: app, prefix: /app/ }
  # It may also have access (read, write or readwrite), more grants, an existingSecret with the key
  # `password`, or certificateOnly: true.
  users: []

# Choose this at the install. Each Secret has tls.crt, tls.key and ca.crt, for both server and client
# use, and names NAME-headless.NAMESPACE.svc.DOMAIN and *.NAME-headless.NAMESPACE.svc.DOMAIN.
tls:
  client:
    enabled: false
    secretName: ""
    # Clients need a certificate from ca.crt.
    requireCertificate: false
    # Either side may also have certKey, keyKey and caKey, for a Secret with other keys; or
    # auto: true, for a certificate that etcd makes, and that nobody can verify.
  peer:
    enabled: false
    secretName: ""
  # Issues the Secrets that are not named above.
  certManager:
    enabled: false
    # Without one, the chart makes a CA for each side.
    issuerRef: {}
    # More names for the client port's certificate.
    extraDnsNames: []
    extraIpAddresses: []

persistence:
  enabled: true
  # To raise it later, see "A full volume" in docs/runbooks.md.
  size: 8Gi
  storageClass: ""
  accessModes: [ReadWriteOnce]
  annotations: {}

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

# Starts a new cluster from one snapshot. It is never used over data.
restore:
  # An s3:// URL, with the endpoint and the Secrets under `snapshots`; or a path in existingClaim.
  from: ""
  existingClaim: ""

# Goes on with an upgrade that costs quorum, since a member is not ready.
allowUnsafeRoll: false
# The hook that changes the member list before replicaCount does. It needs quorum.
scaleHook:
  enabled: true

# Puts the EtcdIsVoter condition on each pod. Only then do pods get a service account token.
conditions:
  enabled: false
serviceAccount:
  # With false, name one that exists.
  create: true
  name: ""
  annotations: {}

service:
  type: ClusterIP
  port: 2379
  # For the types NodePort and LoadBalancer.
  nodePort: ""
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
  snapshotMaxAgeHours: 3
  drillMaxAgeHours: 50
  # Where your copy of the runbooks is. Each alert links to its own.
  runbookUrl: docs/runbooks.md
# A ConfigMap for Grafana's sidecar, by default with the label grafana_dashboard=1.
dashboard:
  enabled: false
  labels: {}

# Over nodes: preferred, or required. Zones are always preferred.
spread: preferred
# In place of the one for zones. Each gets the members as its labelSelector, unless it has one.
topologySpreadConstraints: []
disruptionBudget:
  enabled: true

resources:
  requests:
    cpu: 100m
    memory: 256Mi
# On OpenShift the three ids are left out.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1001
  runAsGroup: 1001
  fsGroup: 1001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
# Over a read-only root with no capabilities.
containerSecurityContext: {}
# Timings, such as periodSeconds.
livenessProbe: {}
readinessProbe: {}
terminationGracePeriodSeconds: 30

# Any variable of etcd-init's or etcd's, such as ETCD_QUOTA_BACKEND_BYTES: 8589934592.
env: {}
envFrom: []
extraVolumes: []
extraVolumeMounts: []
initContainers: []
sidecars: []
# On every object and pod.
commonLabels: {}
commonAnnotations: {}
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
nameOverride: ""
# The members' selector. Helm finds an adopted release's own; `helm template` must be told.
memberLabels: {}
# imageRegistry, imagePullSecrets, storageClass and defaultStorageClass are honoured.
global: {}
