apiVersion: batch/v1
kind: Job
metadata: { name: migrate }
spec:
  backoffLimit: 10
  # A Job cannot be changed, so it removes itself to make room for the next release's.
  ttlSecondsAfterFinished: 60
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          command: [holdfast, migrate]
          resources:
            requests: { cpu: 50m, memory: 32Mi }
            limits: { memory: 128Mi }
