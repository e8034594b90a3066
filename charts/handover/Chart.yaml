apiVersion: v2
name: handover
description: Moves live, stateful game objects between Kubernetes pods
type: application
version: 0.2.0
appVersion: 0.2.0
# Native sidecars, and the pod's name and UID in a TokenReview.
kubeVersion: ">=1.30.0-0"
