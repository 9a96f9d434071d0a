"""A real Kubernetes node in namespaces of its own. docs/node.md describes it."""
