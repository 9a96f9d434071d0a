"""Reads and builds Kubernetes objects."""
