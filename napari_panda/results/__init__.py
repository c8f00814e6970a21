"""What came of grading a slide: one type, one format, one store and one table row."""
