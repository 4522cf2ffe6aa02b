# One member with no password, for a laptop or a test.
replicaCount: 1
auth:
  enabled: false
persistence:
  size: 1Gi
