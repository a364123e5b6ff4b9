# The Pod of each worker, for --kube-pod-template. The manager reads it; do not apply it.
apiVersion: v1
kind: Pod
metadata:
  labels:
    app.kubernetes.io/name: windrow
    app.kubernetes.io/component: partition
spec:
  securityContext:
    runAsNonRoot: true
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: worker # the image comes from --kube-image
      env:
        - name: DATABASE_URL
          valueFrom:
            secretKeyRef: {name: windrow, key: DATABASE_URL}
      resources:
        requests: {cpu: 500m, memory: 256Mi}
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
