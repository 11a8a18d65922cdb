apiVersion: apps/v1
kind: Deployment
metadata: { name: search-worker }
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: search-worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: search-worker }
    spec:
      containers:
        - name: main
          command: [search-worker, --listen, "0.0.0.0:9108"]
          ports: [{ name: http, containerPort: 9108 }]
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 512Mi }
---
apiVersion: v1
kind: Service
metadata: { name: search-worker }
spec:
  selector: { app.kubernetes.io/name: search-worker }
  ports: [{ name: http, port: 9108, targetPort: http }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: search-worker }
spec:
  maxUnavailable: 1
  # An outage makes every replica unready, and must not block a node's drain as well.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: search-worker }
