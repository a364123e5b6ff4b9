# One run, with a Job for each partition. Set the image in both places, and the arguments.
apiVersion: batch/v1
kind: Job
metadata:
  name: windrow-arxiv
spec:
  # The same command resumes, so a manager that dies is simply started again.
  backoffLimit: 6
  podFailurePolicy:
    rules:
      - action: Ignore # a drained node is no failure
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: FailJob # the run failed, was refused or was stopped: see its log
        onExitCodes: {containerName: manager, operator: In, values: [1, 2, 3]}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: windrow
        app.kubernetes.io/component: manager
    spec:
      serviceAccountName: windrow-manager
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: registry.example.com/windrow:latest
          command: [/usr/local/bin/manager]
          args:
            - run
            - arxiv
            - file=/data/snapshot.json
            - --launcher=kubernetes
            - --max-workers=8
            - --kube-image=registry.example.com/windrow:latest
            - --kube-pod-template=/etc/windrow/worker-pod.yaml
          env:
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: {name: windrow, key: DATABASE_URL}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
            - {name: template, mountPath: /etc/windrow, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: windrow-data}
        - name: template
          configMap: {name: windrow-worker-pod}
        - name: tmp
          emptyDir: {}
