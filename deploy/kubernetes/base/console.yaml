apiVersion: apps/v1
kind: Deployment
metadata: { name: console }
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: console }
  template:
    metadata:
      labels: { app.kubernetes.io/name: console }
    spec:
      containers:
        - name: main
          command: [holdfast, console, --listen, "0.0.0.0:8090"]
          ports: [{ name: http, containerPort: 8090 }]
          resources:
            requests: { cpu: 10m, memory: 32Mi }
            limits: { memory: 256Mi }
---
apiVersion: v1
kind: Service
metadata: { name: console }
spec:
  selector: { app.kubernetes.io/name: console }
  ports: [{ name: http, port: 8090, targetPort: http }]
