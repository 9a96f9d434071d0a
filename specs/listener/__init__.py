"""An AutoscalingListener, and the session through which GitHub reports jobs."""
