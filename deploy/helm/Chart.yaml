apiVersion: v2
name: holdfast
description: Daemons that keep derived data in step with its source
type: application
version: 0.2.0
appVersion: 0.2.0
# For a disruption budget's unhealthyPodEvictionPolicy.
kubeVersion: ">=1.27.0-0"
