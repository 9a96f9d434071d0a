"""An EphemeralRunner: one registration, one pod and at most one job."""
