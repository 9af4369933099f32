apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: names
replacements:
  - source: {kind: ServiceAccount, name: metad, fieldPath: metadata.namespace}
    targets:
      - select: {kind: ClusterRole, labelSelector: app.kubernetes.io/component=tidehouse-external-metrics}
        fieldPaths: [metadata.name, rules.0.resourceNames.0]
        options: {delimiter: ":", index: 1}
      - select: {kind: ClusterRoleBinding, labelSelector: app.kubernetes.io/component=tidehouse-external-metrics}
        fieldPaths: [metadata.name, roleRef.name]
        options: {delimiter: ":", index: 1}
      - select: {kind: Secret, name: metad-authority}
        fieldPaths: [metadata.annotations.tidehouse/owner]
        options: {delimiter: ":", index: 1}
