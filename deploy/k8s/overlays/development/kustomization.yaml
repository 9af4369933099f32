# A whole cluster for trying things out, with its own etcd and S3 server. Its passwords are public and nothing has TLS.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tidehouse
resources:
  - ../../base
  - etcd.yaml
  - s3.yaml
components:
  - ../../external-metrics
transformers:
  - ../../external-metrics/names
images:
  - {name: tidehouse, newTag: dev}
configMapGenerator:
  - name: tidehouse
    literals:
      - TIDEHOUSE_ETCD=http://etcd:2379
      - TIDEHOUSE_S3=http://s3:9000/tidehouse/data
      - AWS_REGION=us-east-1
      # The names under which a user without a password is served.
      - TIDEHOUSE_ALLOWED_HOSTS=sql,sql-dashboards,*.tidehouse,*.svc,*.svc.cluster.local
      - AWS_EC2_METADATA_DISABLED=true
      - TIDEHOUSE_CACHE_BYTES=1GiB
      - TIDEHOUSE_MERGE_SCRATCH_BYTES=2GiB
      - TIDEHOUSE_MERGE_MEMORY_BYTES=512MiB
      - TIDEHOUSE_SPILL_BYTES=2GiB
secretGenerator:
  - name: tidehouse
    literals: [password=development, secret=development-secret]
    options: {disableNameSuffixHash: true}
  - name: tidehouse-s3
    literals:
      - |
        credentials=[default]
        aws_access_key_id = development
        aws_secret_access_key = development-key
    options: {disableNameSuffixHash: true}
  - name: s3-server
    literals: [AWS_ACCESS_KEY_ID=development, AWS_SECRET_ACCESS_KEY=development-key]
    options: {disableNameSuffixHash: true}
  - name: tidehouse-etcd
    literals: [TIDEHOUSE_ETCD_TOKEN=development-token]
    options: {disableNameSuffixHash: true}
patches:
  - target: {kind: Deployment, name: metad}
    patch: |
      - {op: replace, path: /spec/replicas, value: 1}
      - {op: replace, path: /spec/template/spec/containers/0/resources, value: {requests: {cpu: 50m, memory: 128Mi}, limits: {memory: 512Mi}}}
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/component=computed}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/resources, value: {requests: {cpu: 200m, memory: 1Gi}, limits: {memory: 3Gi}}}
      - {op: replace, path: /spec/template/spec/volumes/0/emptyDir/sizeLimit, value: 8Gi}
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - {op: replace, path: /spec/minReplicas, value: 1}
      - {op: replace, path: /spec/maxReplicas, value: 4}
