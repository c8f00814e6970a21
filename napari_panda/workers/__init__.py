"""Child processes, here or on a dask cluster."""
