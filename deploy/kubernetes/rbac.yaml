# All that `manager --launcher kubernetes` may do, in one namespace.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: windrow-manager
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: windrow-manager
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, delete]
  # The rest is to learn how a worker ended, or why it does not start.
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: windrow-manager
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: windrow-manager
subjects:
  - kind: ServiceAccount
    name: windrow-manager
