# A transformer for any overlay that sets a namespace. It puts that into the names of the objects that have none, so that
# two Tidehouses in one Kubernetes cluster share no object.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - transformer.yaml
