"""A source read in whole blocks: in parallel, in sRGB, cached, and with the levels that it lacks."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np
from cachetools import LRUCache
from PIL import Image

from napari_panda.errors import SlideError
from napari_panda.slides.colour import Conversion, to_srgb
from napari_panda.slides.levels import checked_levels
from napari_panda.slides.source import WHITE, Level, PixelSource, Rgb

CACHE_BYTES = 256 * 2**20  # for all slides together
KEPT_LEVEL_PIXELS = 24 * 10**6  # an added level up to this size is made only once
LEVEL_TOLERANCE = 1.05  # a level this much coarser than asked for still serves
THREADS = min(8, os.cpu_count() or 1)
BlockKey = tuple[object, int | None, float, int, int]  # reader, stored level, downsample, row, column


class _Shared:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.blocks: LRUCache[BlockKey, Rgb] = LRUCache(CACHE_BYTES, lambda block: block.nbytes)
        self.decoders = ThreadPoolExecutor(THREADS, "decoder")


_shared = _Shared()
if hasattr(os, "register_at_fork"):  # threads do not survive a fork
    os.register_at_fork(after_in_child=lambda: _Shared.__init__(_shared))


class BlockReader:
    def __init__(self, source: PixelSource) -> None:
        self.source = source
        self._owner = object()
        self._kept: dict[BlockKey, Rgb] = {}

    @cached_property
    def levels(self) -> list[Level]:
        """Finest first. They are checked against each other before any of them is used."""
        if self.source.composed:
            return [replace(level, stored=number) for number, level in enumerate(self.source.levels)]
        return checked_levels(self.source.levels, self.read, self.source.busy_places())

    def read(self, level: Level, x: int, y: int, width: int, height: int, unreadable: int | None = None) -> Rgb:
        """A box of a level, white beyond its edges.

        Raises SlideError for a block that can neither be read nor rebuilt, unless `unreadable` gives a grey for it.
        """
        size = level if level.stored is None else self.source.levels[level.stored]
        across, down = level.block
        right, bottom = min(x + width, level.width, size.width), min(y + height, level.height, size.height)
        pixels = np.empty((height, width, 3), np.uint8)
        if min(x, y) < 0 or (right, bottom) != (x + width, y + height):
            pixels[:] = WHITE
        if right <= max(x, 0) or bottom <= max(y, 0):
            return pixels
        rows, columns = range(max(y, 0) // down, -(-bottom // down)), range(max(x, 0) // across, -(-right // across))

        def fill(place: tuple[int, int]) -> None:
            block_y, block_x = place[0] * down, place[1] * across
            top, left = max(block_y, y), max(block_x, x)
            part = pixels[top - y : min(block_y + down, bottom) - y, left - x : min(block_x + across, right) - x]
            try:
                block = self._block(level, size, *place)
                part[:] = block[top - block_y :, left - block_x :][: len(part), : part.shape[1]]
            except SlideError:
                if unreadable is None:
                    raise
                box = left, top, part.shape[1], len(part)
                part[:] = self._rebuilt(level, *box, unreadable) if level.finer else unreadable

        places = list(product(rows, columns))
        missing = [place for place in places if self._key(level, *place) not in _shared.blocks]
        # A decoder that reads other blocks to make its own must not wait for the other decoders.
        if len(missing) < 2 or level.stored is None or threading.current_thread().name.startswith("decoder"):
            missing = []
        decoded = _shared.decoders.map(fill, missing)
        for place in sorted(set(places) - set(missing)):
            fill(place)
        list(decoded)
        return pixels

    def read_stored(self, number: int, x: int, y: int, width: int, height: int) -> Rgb:
        """A box of one of the source's own levels exactly as stored: not checked, rebuilt or converted to sRGB."""
        if self.source.profile:
            return self.source.read(number, x, y, width, height)
        return self.read(replace(self.source.levels[number], stored=number), x, y, width, height)

    def read_scaled(self, x: float, y: float, width: int, height: int, step: float) -> Rgb:
        """`width` × `height` pixels from (`x`, `y`). That corner and `step` are in the finest level's pixels."""
        usable = [level for level in self.levels if level.downsample <= step * LEVEL_TOLERANCE]
        level = (usable or self.levels[:1])[-1]
        scale = step / level.downsample
        left, top = round(x / level.downsample, 6), round(y / level.downsample, 6)
        if math.isclose(scale, 1):
            return self.read(level, round(left), round(top), width, height)
        margin = math.ceil(scale) + 1  # for the resampling filter
        box_x, box_y = math.floor(left) - margin, math.floor(top) - margin
        box = (left - box_x, top - box_y, left - box_x + width * scale, top - box_y + height * scale)
        pixels = self.read(level, box_x, box_y, math.ceil(box[2]) + margin, math.ceil(box[3]) + margin)
        return resample(pixels, width, height, box)

    def forget(self) -> None:
        with _shared.lock:
            self._kept.clear()
            for key in [key for key in _shared.blocks if key[0] is self._owner]:
                del _shared.blocks[key]

    def close(self) -> None:
        self.source.close()
        self.forget()

    @cached_property
    def _conversion(self) -> Conversion:
        return to_srgb(self.source.profile)

    def _key(self, level: Level, row: int, column: int) -> BlockKey:
        return self._owner, level.stored, level.downsample, row, column

    def _block(self, level: Level, size: Level, row: int, column: int) -> Rgb:
        small = level.stored is None and level.width * level.height <= KEPT_LEVEL_PIXELS
        store, key = self._kept if small else _shared.blocks, self._key(level, row, column)
        with _shared.lock:
            block = store.get(key)
        if block is None:
            x, y = column * level.block[0], row * level.block[1]
            block = self._make(level, x, y, min(level.block[0], size.width - x), min(level.block[1], size.height - y))
            with _shared.lock:
                store[key] = block
        return block

    def _make(self, level: Level, x: int, y: int, width: int, height: int) -> Rgb:
        if level.stored is not None:
            try:
                return self._conversion(self.source.read(level.stored, x, y, width, height))
            except SlideError:
                if not level.finer:
                    raise
        return self._rebuilt(level, x, y, min(width, level.width - x), min(height, level.height - y))

    def _rebuilt(self, level: Level, x: int, y: int, width: int, height: int, unreadable: int | None = None) -> Rgb:
        finer = level.finer
        assert finer
        ratio = level.downsample / finer.downsample
        left, top = round(x * ratio), round(y * ratio)
        size = min(round(width * ratio), finer.width - left), min(round(height * ratio), finer.height - top)
        image = Image.fromarray(self.read(finer, left, top, max(size[0], 1), max(size[1], 1), unreadable))
        image = image.reduce(int(ratio)) if ratio.is_integer() else image
        return np.asarray(image.resize((width, height), Image.Resampling.BOX))


def resample(pixels: Rgb, width: int, height: int, box: tuple[float, float, float, float] | None = None) -> Rgb:
    """The one way that pixels change spacing, in training and in grading."""
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR, box))
