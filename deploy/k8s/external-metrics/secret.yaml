# metad keeps the authority here. It is made empty, so that metad needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: metad-authority
  annotations:
    # The ClusterRole that owns metad's APIService, which is thus deleted with it.
    tidehouse/owner: tidehouse-external-metrics:tidehouse
