"""Slide -> tissue mask, cores and tiles."""
