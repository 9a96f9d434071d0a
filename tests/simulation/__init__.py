"""Seeded runs of the controller through faults. See docs/contributing/simulation.md."""
