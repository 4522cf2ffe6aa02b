# Snapshots on a volume that all members share, and recovery from them.
snapshots:
  enabled: true
recovery:
  enabled: true
