# Lets metad become the Kubernetes cluster's source of external metrics, if that has none. metad makes the APIService itself,
# since a manifest would replace that of KEDA, prometheus-adapter or another Tidehouse.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - secret.yaml
  - rbac.yaml
patches:
  - target: {kind: Deployment, name: metad}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --kube-metrics-secret=metad-authority}
