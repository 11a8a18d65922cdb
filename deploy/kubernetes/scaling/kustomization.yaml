# For KEDA: one worker for each 50,000 waiting events.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [workers.yaml]
patches:
  - target: { kind: Deployment, name: .*-worker }
    patch: '[{"op": "remove", "path": "/spec/replicas"}]'
