"""Coarse levels for slides that lack them."""

import math

import numpy as np
from PIL import Image

from napari_panda.slides.source import Level, PixelSource, Rgb

COARSEST_SIDE = 2048  # fits every GPU's texture size
BLOCK_SIDE = 512


class CoarsenedSource:
    """Adds levels to a source, made on demand, until the last one fits a texture."""

    def __init__(self, source: PixelSource) -> None:
        self._source = source
        self.mpp = source.mpp
        self.levels = list(source.levels)
        while max((last := self.levels[-1]).width, last.height) > COARSEST_SIDE:
            self.levels.append(Level(math.ceil(last.width / 2), math.ceil(last.height / 2), last.downsample * 2))

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Rgb:
        if level < len(self._source.levels):
            return self._source.read(level, x, y, width, height)
        finer = self.levels[level - 1]
        pixels = np.empty((height, width, 3), np.uint8)
        for row in range(0, height, BLOCK_SIDE):
            for column in range(0, width, BLOCK_SIDE):
                block = pixels[row : row + BLOCK_SIDE, column : column + BLOCK_SIDE]
                left, top = 2 * (x + column), 2 * (y + row)
                size = min(2 * block.shape[1], finer.width - left), min(2 * block.shape[0], finer.height - top)
                block[:] = np.asarray(Image.fromarray(self.read(level - 1, left, top, *size)).reduce(2))
        return pixels

    def close(self) -> None:
        self._source.close()
