"""Rebuilds a set's state from its log, and runs the machines on it."""
