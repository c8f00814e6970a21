"""One module for each row of `python -m benchmarks`. Its `measure` yields the lines to print."""
