"""Training and evaluation of grading models: `python -m training --help`."""
