"""Many slides, and grading in another process."""
