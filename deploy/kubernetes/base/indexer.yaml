apiVersion: apps/v1
kind: Deployment
metadata: { name: indexer }
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: indexer }
  template:
    metadata:
      labels: { app.kubernetes.io/name: indexer }
    spec:
      containers:
        - name: main
          command: [indexer, --listen, "0.0.0.0:8082"]
          ports: [{ name: http, containerPort: 8082 }]
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 512Mi }
---
apiVersion: v1
kind: Service
metadata: { name: indexer }
spec:
  selector: { app.kubernetes.io/name: indexer }
  ports: [{ name: http, port: 8082, targetPort: http }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: indexer }
spec:
  maxUnavailable: 1
  # An outage makes every replica unready, and must not block a node's drain as well.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: indexer }
