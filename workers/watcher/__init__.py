"""The watcher role: it copies what happens in Kubernetes into each set's log."""
