# Mutual TLS and the password from Secrets that you provide.
auth:
  existingSecret: etcd-credentials
  tokenKey: token-key
tls:
  client: { enabled: true, secretName: etcd-client-tls, requireCertificate: true }
  peer: { enabled: true, secretName: etcd-peer-tls }
