"""Pools of places that sets share: the pool's own machine, and that of each set in it."""
