# A cluster over your own etcd and S3, with TLS. Set the image and the addresses, here or in an overlay of this one,
# and create the Secrets that docs/kubernetes.md lists.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tidehouse
resources:
  - ../../base
  # - ../../examples/dashboards
components:
  - ../../external-metrics
transformers:
  - ../../external-metrics/names
images:
  - {name: tidehouse, newName: registry.example/tidehouse, newTag: set-me}
configMapGenerator:
  - name: tidehouse
    literals:
      - TIDEHOUSE_ETCD=https://etcd-0.example:2379,https://etcd-1.example:2379,https://etcd-2.example:2379
      - TIDEHOUSE_S3=https://s3.example/bucket/prefix
      - AWS_REGION=us-east-1
      # The names under which a user without a password is served.
      - TIDEHOUSE_ALLOWED_HOSTS=sql,sql-dashboards,*.tidehouse,*.svc,*.svc.cluster.local
      - TIDEHOUSE_LOG_FORMAT=json
      - TIDEHOUSE_TLS_CERT=/etc/tidehouse/tls/tls.crt
      - TIDEHOUSE_TLS_KEY=/etc/tidehouse/tls/tls.key
      - TIDEHOUSE_TLS_CA=/etc/tidehouse/tls/ca.crt
      # Pods call each other by address, and expect this name in the certificate.
      - TIDEHOUSE_TLS_SERVER_NAME=sql.tidehouse.svc
      # For an etcd with an authority of its own, or one that demands a certificate:
      # - TIDEHOUSE_ETCD_CA=/etc/tidehouse/etcd-tls/ca.crt
      # - TIDEHOUSE_ETCD_CERT=/etc/tidehouse/etcd-tls/tls.crt
      # - TIDEHOUSE_ETCD_KEY=/etc/tidehouse/etcd-tls/tls.key
patches:
  - path: metad.yaml
  - path: computed.yaml
    target: {kind: Deployment, labelSelector: app.kubernetes.io/component=computed}
