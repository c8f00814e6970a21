"""The pathologist's annotations and verdict, and where they and the results are kept."""
