# Five members on five nodes, with cert-manager, encrypted continuous backup to S3, and alerts.
replicaCount: 5
spread: required
auth:
  users:
    - { name: app, prefix: /app/ }
tls:
  client: { enabled: true }
  peer: { enabled: true }
  certManager: { enabled: true }
snapshots:
  enabled: true
  window: 7d
  drill: { schedule: "17 3 * * *" }
  compression: zstd
  encryptionSecret: etcd-age
  s3:
    url: s3://backups/etcd
    region: eu-west-1
    existingSecret: etcd-s3
recovery: { enabled: true }
conditions: { enabled: true }
networkPolicy: { enabled: true }
podMonitor: { enabled: true }
alerts: { enabled: true }
dashboard: { enabled: true }
resources:
  requests: { cpu: "1", memory: 2Gi }
env:
  ETCD_QUOTA_BACKEND_BYTES: 4294967296
