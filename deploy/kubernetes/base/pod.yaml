# What every pod has.
apiVersion: apps/v1
kind: Deployment
metadata: { name: any }
spec:
  template:
    spec:
      # A Service named scheduler would otherwise put SCHEDULER_PORT and the like in the environment.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: main
          image: holdfast
          env:
            - { name: HOLDFAST_CONFIG, value: /etc/holdfast/holdfast.toml }
          envFrom:
            - secretRef: { name: holdfast }
          volumeMounts:
            - { name: config, mountPath: /etc/holdfast, readOnly: true }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      volumes:
        - name: config
          configMap: { name: holdfast }
