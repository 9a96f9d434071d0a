"""Replays past jobs under other bounds, to choose a warm pool."""
