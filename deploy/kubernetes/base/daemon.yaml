# What every daemon has. An outage makes it unready, and only a hung loop makes it restart.
apiVersion: apps/v1
kind: Deployment
metadata: { name: any }
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 30
      containers:
        - name: main
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 3
            failureThreshold: 6
