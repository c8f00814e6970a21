"""Images that are stored in chunks (tiles, strips or Zarr chunks), as a pixel source of 8-bit RGB."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_panda.errors import RefusedError, SlideError
from napari_panda.slides.colour import on_background
from napari_panda.slides.readers.problems import not_rgb
from napari_panda.slides.source import WHITE, Level, PixelSource, Rgb, check_size, exact_downsample

MAX_CHUNK_PIXELS = 2**24
BLOCK_SIDE = 512
BIT_DEPTHS = (8, 10, 12, 14, 16)
NOTICEABLE = 32  # of 255
SAMPLED_CHUNKS = 16


class Chunks:
    """One level of an image. A reader fills in the attributes, and says how a chunk is decoded."""

    width: int
    height: int
    chunk: tuple[int, int]  # width and height
    dtype: np.dtype
    channels: int
    mpp: float | None = None

    def decode(self, row: int, column: int) -> NDArray | None:
        """(height, width, channels). None for a chunk that is not stored, since nothing was scanned there."""
        raise NotImplementedError

    def stored_share(self, row: int, column: int) -> float:
        """Of the chunk's channels, which some formats store apart."""
        return 1

    def busiest(self) -> list[tuple[int, int]]:
        """The row and column of a few chunks that compressed badly, as tissue does, the largest first."""
        return []

    def under(self, x: float, y: float, width: float, height: float) -> Iterator[tuple[int, int]]:
        """The row and column of each chunk that a box touches."""
        across, down = self.chunk
        right, bottom = math.ceil(min(x + width, self.width) / across), math.ceil(min(y + height, self.height) / down)
        return product(range(int(y // down), bottom), range(int(x // across), right))


class WholeImage(Chunks):
    """An image that can only be decoded whole. That happens once, when a part of it is first wanted."""

    def __init__(
        self, path: Path, shape: tuple[int, int, int], dtype: np.dtype, decode: Callable[[], NDArray | None]
    ) -> None:
        (self.height, self.width, self.channels), self.dtype, self._decode = shape, dtype, decode
        check_size(path, self.width, self.height, at_once=True)
        self.chunk = BLOCK_SIDE, BLOCK_SIDE
        self._lock = threading.Lock()
        self._outcome: NDArray | str | None = None

    def decode(self, row: int, column: int) -> NDArray:
        with self._lock:
            if self._outcome is None:
                try:
                    self._outcome = self._decode()
                except Exception as error:
                    self._outcome = str(error)
        if not isinstance(self._outcome, np.ndarray):
            raise OSError(self._outcome)
        return self._outcome[row * BLOCK_SIDE :, column * BLOCK_SIDE :][:BLOCK_SIDE, :BLOCK_SIDE]


class ChunkedSource(PixelSource):
    def __init__(
        self,
        path: Path,
        levels: Sequence[Chunks],
        mpp: float | None,
        profile: bytes | None = None,
        bits: int | None = None,
        order: Sequence[int] | None = None,
    ) -> None:
        """`bits` are the significant ones that the file states. `order` gives the channels of red, green and blue."""
        self._path, self._chunks, self._stated_bits, self._order = path, list(levels), bits, order
        self.mpp, self.profile = mpp, profile
        full = levels[0]
        self.levels = []
        for level in levels:
            _check(path, level)
            by_size = exact_downsample((full.width, full.height), (level.width, level.height))
            stated = level.mpp / full.mpp if level.mpp and full.mpp else 1
            self.levels.append(Level(level.width, level.height, stated if stated > 1 else by_size, _block(level)))

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Rgb:
        if not self._chunks:
            raise SlideError(f"{self._path.name} has been closed.")
        for row, column in self._chunks[level].under(x, y, width, height):
            if self._chunks[level].stored_share(row, column) < 1 and not self._is_unscanned(level, row, column):
                raise SlideError(f"Part of {self._path.name} is missing. Copy the whole slide again.")
        return self._assemble(self._chunks[level], x, y, width, height)

    def busy_places(self) -> list[tuple[float, float]]:
        across, down = self._chunks[0].chunk
        return [((column + 0.5) * across, (row + 0.5) * down) for row, column in self._chunks[0].busiest()]

    def close(self) -> None:
        self._chunks = []

    def _assemble(self, level: Chunks, x: int, y: int, width: int, height: int) -> Rgb:
        across, down = level.chunk
        pixels = np.empty((height, width, 3), np.uint8)
        for row, column in level.under(x, y, width, height):
            top, left = row * down - y, column * across - x
            part = pixels[max(top, 0) : top + down, max(left, 0) : left + across]
            try:
                samples = level.decode(row, column)
                if samples is None:
                    part[:] = WHITE
                    continue
                rgb = self._as_rgb(samples[max(-top, 0) :, max(-left, 0) :][: len(part), : part.shape[1]])
                if rgb.shape == pixels.shape:
                    return rgb
                part[:] = rgb
            except Exception as error:  # each codec has errors of its own
                raise SlideError(f"Part of {self._path.name} cannot be read: {error}") from error
        return pixels

    def _as_rgb(self, samples: NDArray) -> Rgb:
        if samples.dtype.itemsize == 2:
            samples = (samples >> (self._bits - 8)).clip(max=WHITE)
        samples = np.ascontiguousarray(samples[..., self._order] if self._order else samples, np.uint8)
        return samples if samples.shape[2] == 3 else on_background(Image.fromarray(samples))

    @cached_property
    def _bits(self) -> int:
        """The significant bits of 16. Files often state none, or all 16, so the brightest glass has a say."""
        level = self._chunks[-1]
        stored = [place for place in level.under(0, 0, level.width, level.height) if level.stored_share(*place)]
        brightest = []
        for place in {*level.busiest(), *stored[:: len(stored) // SAMPLED_CHUNKS + 1]}:
            with suppress(Exception):
                colours = np.asarray(level.decode(*place))[..., :3]
                brightest.append(int(colours.max(initial=0, where=colours < 2**16 - 1)))  # not white padding
        used = max(brightest, default=0).bit_length()
        stated = self._stated_bits or 16
        if max(used, 8) <= stated < 16 or not used:
            return stated
        return next(bits for bits in BIT_DEPTHS if bits >= used)

    def _is_unscanned(self, number: int, row: int, column: int) -> bool:
        """Whether a chunk was left out for being empty, and not lost in copying. Another level tells."""
        level = self._chunks[number]
        box = np.array([column, row, 1, 1]) * (level.chunk * 2)
        if number:
            finest = self._chunks[0]
            inner = box * self.levels[number].downsample + (1, 1, -2, -2)
            return not any(finest.stored_share(*place) for place in finest.under(*inner))
        if len(self.levels) == 1:  # some channels of a chunk are left out only where they are saturated
            return not level.stored_share(row, column) or self._assemble(level, box[0], box[1], 1, 1).min() > 0
        return all(self._shows_nothing(other, box, row, column) for other in range(1, min(len(self.levels), 3)))

    def _shows_nothing(self, number: int, box: NDArray, row: int, column: int) -> bool:
        """Whether a coarser level shows only what the finest has in place of a chunk, or of some of its channels."""
        level, coarser = self._chunks[0], self._chunks[number]
        x, y, width, height = (box / self.levels[number].downsample + (4, 4, -8, -8)).astype(int).tolist()
        width, height = min(width, coarser.width - x - 4), min(height, coarser.height - y - 4)
        if min(width, height) < 1:
            return True
        shown = self._assemble(coarser, x, y, width, height).reshape(-1, 3).astype(int)
        if not level.stored_share(row, column):
            return bool(np.ptp(shown, axis=0).max() < NOTICEABLE and np.ptp(shown[0]) < NOTICEABLE)
        own = self._assemble(level, *box[:2], *np.minimum(box[2:], (level.width, level.height) - box[:2]))
        constant = np.ptp(own, axis=(0, 1)) == 0
        return bool(np.abs(shown - own[0, 0])[:, constant].max(initial=0) < NOTICEABLE)


def check_single_image(path: Path, count: int) -> None:
    if count > 1:
        raise RefusedError(f"{path.name} is a stack of {count} images. Export the one in focus.", "unsupported")


def _check(path: Path, level: Chunks) -> None:
    check_size(path, level.width, level.height)
    if level.channels not in (3, 4):
        raise not_rgb(path, level.channels)
    if level.dtype.kind != "u" or level.dtype.itemsize > 2:
        kind = {"i": "signed", "f": "floating-point"}.get(level.dtype.kind, f"{8 * level.dtype.itemsize}-bit")
        raise RefusedError(
            f"{path.name} holds {kind} pixel values, which are not supported. "
            "If it is an H&E slide, export it as 8-bit RGB, for example with QuPath.",
            "unsupported",
        )
    if math.prod(level.chunk) > MAX_CHUNK_PIXELS:
        size = "{:,} × {:,}".format(*level.chunk)
        raise RefusedError(f"{path.name} claims tiles of {size}. The limit is 4,096 × 4,096.", "too_large")


def _block(level: Chunks) -> tuple[int, int]:
    """Whole chunks. Those of an untiled image are strips."""
    width, height = level.chunk
    width *= math.ceil(BLOCK_SIDE / 2 / width)
    return width, height * math.ceil(min(BLOCK_SIDE / 2, MAX_CHUNK_PIXELS / 8 / width) / height)
