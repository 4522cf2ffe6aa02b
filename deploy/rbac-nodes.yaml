# All that ETCD_INIT_CONDITIONS=nodes needs. To narrow it, list the members under resourceNames.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: etcd-init-conditions
rules:
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: etcd-init-conditions
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: etcd-init-conditions
subjects:
  - kind: ServiceAccount
    name: etcd
    namespace: default
