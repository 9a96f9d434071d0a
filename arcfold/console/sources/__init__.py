"""What the console reads: the cluster, the logs and the job history. Each may be away."""
