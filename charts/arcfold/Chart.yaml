apiVersion: v2
name: arcfold
description: Runs GitHub Actions jobs on ephemeral Kubernetes pods. Replaces the controller of ARC's scale-set mode.
type: application
version: 0.1.0
appVersion: "0.1.0"
