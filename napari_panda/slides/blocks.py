"""A source read in whole blocks: in parallel, in sRGB, cached, and with the coarse levels that it lacks."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import product

import numpy as np
from cachetools import LRUCache
from PIL import Image

from napari_panda.errors import SlideError
from napari_panda.slides.colour import Conversion, to_srgb
from napari_panda.slides.source import Level, PixelSource, Rgb

COARSEST_SIDE = 2048  # fits every GPU's texture size
CACHE_BYTES = 256 * 2**20  # for all slides together
KEPT_LEVEL_PIXELS = 24 * 10**6  # an added level up to this size is made only once


class _Shared:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.blocks: LRUCache[tuple[object, int, int, int], Rgb] = LRUCache(CACHE_BYTES, lambda block: block.nbytes)
        self.decoders = ThreadPoolExecutor(min(8, os.cpu_count() or 1), "decoder")


_shared = _Shared()
if hasattr(os, "register_at_fork"):  # threads do not survive a fork
    os.register_at_fork(after_in_child=lambda: _Shared.__init__(_shared))


class BlockReader:
    def __init__(self, source: PixelSource) -> None:
        self._source = source
        self._owner = object()
        self._kept: dict[tuple[object, int, int, int], Rgb] = {}
        self.levels = list(source.levels)
        while max((last := self.levels[-1]).width, last.height) > COARSEST_SIDE:
            self.levels.append(Level(math.ceil(last.width / 2), math.ceil(last.height / 2), last.downsample * 2))

    def read(self, level: int, x: int, y: int, width: int, height: int, unreadable: int | None = None) -> Rgb:
        """Raises SlideError for a block that cannot be read, unless `unreadable` gives a grey for it."""
        across, down = self.levels[level].block
        rows, columns = range(y // down, -(-(y + height) // down)), range(x // across, -(-(x + width) // across))
        places = list(product(rows, columns))
        pixels = np.empty((height, width, 3), np.uint8)

        def fill(place: tuple[int, int]) -> None:
            top, left = place[0] * down - y, place[1] * across - x
            part = pixels[max(top, 0) : top + down, max(left, 0) : left + across]
            try:
                part[:] = self._block(level, *place)[max(-top, 0) : height - top, max(-left, 0) : width - left]
            except SlideError:
                if unreadable is None:
                    raise
                added = level >= len(self._source.levels)
                box = x + max(left, 0), y + max(top, 0), part.shape[1], part.shape[0]
                part[:] = self._halved(level - 1, *box, unreadable) if added else unreadable

        missing = [place for place in places if (self._owner, level, *place) not in _shared.blocks]
        # An added level reads the one below it, and so must not wait inside the decoders' own threads.
        if len(missing) < 2 or level >= len(self._source.levels):
            missing = []
        decoded = _shared.decoders.map(fill, missing)
        for place in sorted(set(places) - set(missing)):
            fill(place)
        list(decoded)
        return pixels

    def forget(self) -> None:
        with _shared.lock:
            self._kept.clear()
            for key in [key for key in _shared.blocks if key[0] is self._owner]:
                del _shared.blocks[key]

    def close(self) -> None:
        self._source.close()
        self.forget()

    @cached_property
    def _conversion(self) -> Conversion:
        return to_srgb(self._source.profile)

    def _block(self, level: int, row: int, column: int) -> Rgb:
        size, added = self.levels[level], level >= len(self._source.levels)
        store = self._kept if added and size.width * size.height <= KEPT_LEVEL_PIXELS else _shared.blocks
        key = self._owner, level, row, column
        with _shared.lock:
            block = store.get(key)
        if block is None:
            x, y = column * size.block[0], row * size.block[1]
            box = x, y, min(size.block[0], size.width - x), min(size.block[1], size.height - y)
            block = self._halved(level - 1, *box) if added else self._conversion(self._source.read(level, *box))
            with _shared.lock:
                store[key] = block
        return block

    def _halved(self, finer: int, x: int, y: int, width: int, height: int, unreadable: int | None = None) -> Rgb:
        size = self.levels[finer]
        box = 2 * x, 2 * y, min(2 * width, size.width - 2 * x), min(2 * height, size.height - 2 * y)
        return np.asarray(Image.fromarray(self.read(finer, *box, unreadable)).reduce(2))
