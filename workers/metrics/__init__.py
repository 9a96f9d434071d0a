"""Metrics and probes. Nothing here is imported by a process that has them switched off."""
