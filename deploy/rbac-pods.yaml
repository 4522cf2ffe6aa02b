# All that ETCD_INIT_CONDITIONS=pods needs. To narrow it, list the members under resourceNames.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: etcd-init-conditions
rules:
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: etcd-init-conditions
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: etcd-init-conditions
subjects:
  - kind: ServiceAccount
    name: etcd
    namespace: default
