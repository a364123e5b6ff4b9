# Resident workers, which take partitions from NATS and need no access to the Kubernetes API.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: windrow-worker
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: windrow
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: windrow
        app.kubernetes.io/component: worker
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: registry.example.com/windrow:latest
          command: [/usr/local/bin/worker]
          args: [--slots=2]
          env:
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: {name: windrow, key: DATABASE_URL}
            - name: NATS_URL
              valueFrom:
                secretKeyRef: {name: windrow, key: NATS_URL}
          resources:
            requests: {cpu: "1", memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: windrow-data}
        - name: tmp
          emptyDir: {}
