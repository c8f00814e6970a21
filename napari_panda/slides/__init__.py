"""Files -> Slide: spacing, regions and a lazy dask pyramid."""
