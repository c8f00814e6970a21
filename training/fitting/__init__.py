"""Cached tiles + a recipe -> trained networks."""
