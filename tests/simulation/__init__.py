"""Seeded runs of the controller through faults. See docs/simulation.md."""
