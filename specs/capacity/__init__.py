"""How many runners a set has, and what it does when they fail or get no work."""
