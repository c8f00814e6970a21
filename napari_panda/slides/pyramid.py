"""A pixel source as lazy dask arrays."""

import math
import uuid

import dask.array as da
import numpy as np

from napari_panda.errors import SlideError
from napari_panda.slides.blocks import BlockReader
from napari_panda.slides.source import Rgb

CHUNK_SIDE = 512
MOST_CHUNKS = 8192  # keeps the dask graph small
UNREADABLE_GREY = 128


def lazy_pyramid(source: BlockReader) -> list[da.Array]:
    """One array a level. Nothing is read until it is shown; a chunk that cannot be read is grey."""
    return [_lazy_level(source, index) for index in range(len(source.levels))]


def _lazy_level(source: BlockReader, index: int) -> da.Array:
    level = source.levels[index]
    side = CHUNK_SIDE * math.ceil(math.sqrt(level.width * level.height / MOST_CHUNKS) / CHUNK_SIDE)

    def read_chunk(row: int, column: int) -> Rgb:
        x, y = column * side, row * side
        width, height = min(side, level.width - x), min(side, level.height - y)
        try:
            return source.read(index, x, y, width, height)
        except SlideError:
            return np.full((height, width, 3), UNREADABLE_GREY, np.uint8)

    name = f"slide-{uuid.uuid4().hex}"
    chunks = da.core.normalize_chunks((side, side, 3), (level.height, level.width, 3))
    graph = {(name, row, column, 0): (read_chunk, row, column) for row, column in np.ndindex(*map(len, chunks[:2]))}
    return da.Array(graph, name, chunks, meta=np.empty((0, 0, 0), np.uint8))
