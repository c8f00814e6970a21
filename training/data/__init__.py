"""Users' slides, masks and tile folders -> checked sources, folds, and a cache of tiles."""
