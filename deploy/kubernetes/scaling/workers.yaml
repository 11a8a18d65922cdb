apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: { name: search-worker, namespace: holdfast }
spec:
  scaleTargetRef: { name: search-worker }
  # The workers report the lag, so one must always run.
  minReplicaCount: 1
  maxReplicaCount: 4
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        # More workers do not help while the sink is down or the projection is paused.
        query: max(outbox_lag_events{projection="search"} * outbox_sink_up * (1 - outbox_paused))
        threshold: "50000"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: { name: chronicle-worker, namespace: holdfast }
spec:
  scaleTargetRef: { name: chronicle-worker }
  # The workers report the lag, so one must always run.
  minReplicaCount: 1
  maxReplicaCount: 4
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        # More workers do not help while the sink is down or the projection is paused.
        query: max(outbox_lag_events{projection="chronicle"} * outbox_sink_up * (1 - outbox_paused))
        threshold: "50000"
