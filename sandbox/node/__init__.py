"""A real Kubernetes node in namespaces of its own. docs/contributing/node.md describes it."""
