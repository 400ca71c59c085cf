apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports-worker
spec:
  selector:
    matchLabels: { app: reports-worker }
  strategy:
    # An old pod stops only after a new one has loaded the app.
    rollingUpdate: { maxUnavailable: 0 }
  template:
    metadata:
      labels: { app: reports-worker }
    spec:
      # Above the worker's grace (25 s), its Redis timeout (2 s) and the supervisor's margins (10 s).
      terminationGracePeriodSeconds: 40
      containers:
        - name: worker
          image: reports-worker
          env:
            - name: JOBQ_URL
              valueFrom:
                secretKeyRef: { name: jobq, key: url }
          resources:
            # The CPU limit makes this two worker processes.
            limits: { cpu: "2", memory: 512Mi }
          securityContext:
            readOnlyRootFilesystem: true
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
          startupProbe:
            exec: { command: [jobq, health, /tmp/jobq.health] }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 65
          # It fails while a worker is being replaced, so only a minute of failures restarts the container.
          livenessProbe:
            exec: { command: [jobq, health, /tmp/jobq.health] }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
      volumes:
        - { name: tmp, emptyDir: { medium: Memory } }
---
# This needs an adapter that serves Prometheus's figures as external metrics.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: reports-worker
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: reports-worker }
  minReplicas: 1
  maxReplicas: 10
  metrics:
    - type: External
      external:
        metric:
          name: jobq_oldest_age_seconds
          selector:
            matchLabels: { queue: reports }
        target: { type: Value, value: "30" }
