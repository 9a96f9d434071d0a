"""An AutoscalingRunnerSet: its spec, its registration at GitHub, its children and its deletion."""
