# A Paddock node logs in as system:node:NAME, in the groups system:nodes and paddock:nodes.
# The first gives it what any kubelet has: its own Node and Pods, and only the ConfigMaps
# and Secrets that those name. This adds the addresses that it keeps guests away from.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddock-node
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: paddock-node
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: paddock-node}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "paddock:nodes"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: paddock-node
  namespace: default
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: paddock-node
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: paddock-node}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "paddock:nodes"}
