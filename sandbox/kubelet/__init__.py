"""A simulated scheduler and kubelet. No container runs; pods only report what a real one would."""
