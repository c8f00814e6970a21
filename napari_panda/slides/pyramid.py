"""A slide's levels as lazy dask arrays."""

import math
import uuid
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from napari_panda.slides.blocks import BlockReader
from napari_panda.slides.source import Level, Rgb

CHUNK_SIDE = 2048
MAX_CHUNKS = 1024  # keeps the dask graph small
UNREADABLE_GREY = 128


class Window(da.Array):
    """A box of one level. Slicing gives a smaller box, so a view reads only its own pixels, and in one step."""

    reader: BlockReader
    place: tuple[Level, int, int]  # level, x, y

    def __getitem__(self, index: Any) -> da.Array:
        parts = index if isinstance(index, tuple) else (index,)
        if len(parts) <= 3 and all(isinstance(part, slice) for part in parts):
            rows, columns, colours = (
                range(n)[part] for n, part in zip(self.shape, (*parts, *[slice(None)] * 3), strict=False)
            )
            if rows and columns and rows.step == columns.step == 1 and colours == range(3):
                level, x, y = self.place
                return _window(self.reader, level, x + columns.start, y + rows.start, len(columns), len(rows))
        return super().__getitem__(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        raise TypeError("A slide's pixels cannot be changed. Assign to a copy.")

    def __array__(self, dtype: Any = None, copy: bool | None = None, **_: Any) -> np.ndarray:
        return np.asarray(_read(self.reader, *self.place, self.shape[1], self.shape[0]), dtype)


def lazy_pyramid(reader: BlockReader) -> list[da.Array]:
    """One array a level. Nothing is read until it is shown; what cannot be read is grey."""
    return [_window(reader, level, 0, 0, level.width, level.height) for level in reader.levels]


def _window(reader: BlockReader, level: Level, x: int, y: int, width: int, height: int) -> Window:
    side = CHUNK_SIDE * math.ceil(math.sqrt(width * height / MAX_CHUNKS) / CHUNK_SIDE)
    name = f"slide-{uuid.uuid4().hex}"
    heights, widths = (tuple(min(side, length - at) for at in range(0, length, side)) for length in (height, width))
    graph = {
        (name, row, column, 0): (partial(_read, reader, level), x + column * side, y + row * side, across, down)
        for row, down in enumerate(heights)
        for column, across in enumerate(widths)
    }
    window = Window(graph, name, (heights, widths, (3,)), meta=np.empty((0, 0, 0), np.uint8))
    window.reader, window.place = reader, (level, x, y)
    return window


def _read(reader: BlockReader, level: Level, x: int, y: int, width: int, height: int) -> Rgb:
    return reader.read(level, x, y, width, height, unreadable=UNREADABLE_GREY)
