apiVersion: apps/v1
kind: Deployment
metadata: { name: scheduler }
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: scheduler }
  template:
    metadata:
      labels: { app.kubernetes.io/name: scheduler }
    spec:
      containers:
        - name: main
          command: [scheduler, --listen, "0.0.0.0:5010"]
          ports: [{ name: http, containerPort: 5010 }]
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { memory: 1Gi }
---
apiVersion: v1
kind: Service
metadata: { name: scheduler }
spec:
  selector: { app.kubernetes.io/name: scheduler }
  ports: [{ name: http, port: 5010, targetPort: http }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: scheduler }
spec:
  maxUnavailable: 1
  # An outage makes every replica unready, and must not block a node's drain as well.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: scheduler }
