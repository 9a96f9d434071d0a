"""An EphemeralRunnerSet, which holds the revision of the spec that runners are built from."""
