"""The job history, derived from the log beside the fold. No machine reads it."""
