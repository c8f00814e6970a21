"""The napari reader, layers and widgets: the only place that imports napari or Qt."""
