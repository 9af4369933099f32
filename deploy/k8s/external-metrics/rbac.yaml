apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidehouse-external-metrics:tidehouse
  labels: {app.kubernetes.io/component: tidehouse-external-metrics}
rules:
  # This role is the owner of metad's APIService.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: ["tidehouse-external-metrics:tidehouse"], verbs: [get]}
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1beta1.external.metrics.k8s.io]
    verbs: [get, create, patch]
  # To recognize the API server, and to ask it what its callers may do.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tidehouse-external-metrics:tidehouse
  labels: {app.kubernetes.io/component: tidehouse-external-metrics}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tidehouse-external-metrics:tidehouse"}
subjects:
  - {kind: ServiceAccount, name: metad}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: metad-authority
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [metad-authority], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: metad-authority
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: metad-authority}
subjects:
  - {kind: ServiceAccount, name: metad}
