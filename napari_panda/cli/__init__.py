"""The `napari-panda` command."""
