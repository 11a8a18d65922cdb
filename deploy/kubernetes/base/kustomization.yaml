# Needs a Secret named holdfast: see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: holdfast
resources:
  - namespace.yaml
  - migrate.yaml
  - search-worker.yaml
  - chronicle-worker.yaml
  - webhook-worker.yaml
  - scheduler.yaml
  - indexer.yaml
  - console.yaml
labels:
  - pairs: { app.kubernetes.io/part-of: holdfast }
    includeTemplates: true
images:
  - { name: holdfast, newTag: 0.2.0 }
configMapGenerator:
  - name: holdfast
    files: [holdfast.toml]
patches:
  - { path: pod.yaml, target: { kind: Deployment|Job } }
  - { path: daemon.yaml, target: { kind: Deployment } }
