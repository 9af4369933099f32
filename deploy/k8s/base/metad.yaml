apiVersion: apps/v1
kind: Deployment
metadata:
  name: metad
  labels: &labels
    app.kubernetes.io/name: tidehouse
    app.kubernetes.io/component: metad
spec:
  replicas: 3
  selector:
    matchLabels: *labels
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: metad
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
          matchLabelKeys: [pod-template-hash]
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: metad
          image: tidehouse
          command: [tidehouse, metad]
          args:
            - --listen=0.0.0.0:7070
            - --advertise=$(POD_IP)
            - --metrics=0.0.0.0:9363
            - --kube-account=/var/run/secrets/kubernetes.io/serviceaccount
            - --kube-listen=0.0.0.0:8443
          envFrom:
            - configMapRef: {name: tidehouse}
            - secretRef: {name: tidehouse-encryption, optional: true}
            - secretRef: {name: tidehouse-etcd, optional: true}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - {name: AWS_SHARED_CREDENTIALS_FILE, value: /etc/tidehouse/s3/credentials}
            - {name: TIDEHOUSE_SECRET_FILE, value: /etc/tidehouse/secrets/secret}
          ports:
            - {name: grpc, containerPort: 7070}
            - {name: kube, containerPort: 8443}
            - {name: metrics, containerPort: 9363}
          readinessProbe:
            httpGet: {port: kube, path: /readyz, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 5
          livenessProbe:
            httpGet: {port: kube, path: /livez, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Services go on sending connections for a moment after a Pod has begun to stop.
            preStop: {sleep: {seconds: 5}}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /etc/tidehouse/secrets, readOnly: true}
            - {name: s3, mountPath: /etc/tidehouse/s3, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: tidehouse, defaultMode: 0440, items: [{key: secret, path: secret}]}
        - name: s3
          secret: {secretName: tidehouse-s3, defaultMode: 0440, optional: true}
---
apiVersion: v1
kind: Service
metadata:
  name: metad
  labels: &labels
    app.kubernetes.io/name: tidehouse
    app.kubernetes.io/component: metad
spec:
  selector: *labels
  ports:
    - {name: grpc, port: 7070, targetPort: grpc}
    - {name: kube, port: 8443, targetPort: kube}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: metad
  labels: &labels
    app.kubernetes.io/name: tidehouse
    app.kubernetes.io/component: metad
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: *labels
