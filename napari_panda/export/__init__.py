"""Gradings -> tables, JSON and GeoJSON."""
