"""Slides that a model has not learned from: grading them, and what is fitted to their grades."""
