"""Arrays as a pixel source, whatever the order of their axes."""

import math
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from napari_panda.errors import RefusedError, SlideError
from napari_panda.slides.colour import on_background
from napari_panda.slides.jpeg_tiles import JpegTiles
from napari_panda.slides.source import Level, Rgb, check_size, exact_downsample

LARGEST_CHUNK_PIXELS = 2**24
BLOCK_SIDE = 512


class ArraySource:
    """`axes` names each axis: y, x, c for colour, and any other letter for one of length 1."""

    def __init__(
        self,
        path: Path,
        arrays: Sequence[Any],
        axes: str,
        mpp: float | None,
        profile: bytes | None = None,
        close: Callable[[], None] = lambda: None,
        tiles: Sequence[JpegTiles | None] = (),
    ) -> None:
        """`tiles` has, for each level, a quicker way that also notices damage."""
        check_rgb(path, arrays[0].shape, axes, arrays[0].dtype)
        self._path, self._arrays, self._axes = path, list(arrays), axes
        self._tiles = dict(enumerate(tiles))
        self._close = weakref.finalize(self, close)
        self.mpp, self.profile = mpp, profile
        sizes = [self._width_and_height(array.shape) for array in arrays]
        for size in sizes:
            check_size(path, *size)
        self.levels = [
            Level(*size, exact_downsample(sizes[0], size), self._block(array))
            for size, array in zip(sizes, arrays, strict=True)
        ]

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Rgb:
        if (direct := self._tiles.get(level)) and (decoded := direct.read(x, y, width, height)) is not None:
            return decoded
        box = {"y": slice(y, y + height), "x": slice(x, x + width), "c": slice(None)}
        try:
            pixels = np.asarray(self._arrays[level][tuple(box.get(axis, 0) for axis in self._axes)])
            order = [axis for axis in self._axes if axis in box]
            pixels = pixels.transpose([order.index(axis) for axis in box]).reshape(height, width, -1)
        except Exception as error:  # each codec has errors of its own
            raise SlideError(f"Part of {self._path.name} cannot be read: {error}") from error
        pixels = np.ascontiguousarray(pixels >> 8 if pixels.dtype.itemsize == 2 else pixels, np.uint8)
        return pixels if pixels.shape[2] == 3 else on_background(Image.fromarray(pixels))

    def close(self) -> None:
        self._close()
        self._arrays.clear()

    def _width_and_height(self, shape: Sequence[int]) -> tuple[int, int]:
        return shape[self._axes.index("x")], shape[self._axes.index("y")]

    def _block(self, array: Any) -> tuple[int, int]:
        """Whole chunks. Those of an untiled image are strips."""
        if not hasattr(array, "chunks"):
            return BLOCK_SIDE, BLOCK_SIDE
        width, height = self._width_and_height(array.chunks)
        if width * height > LARGEST_CHUNK_PIXELS:
            raise RefusedError(f"{self._path.name} is stored in chunks of {width:,} × {height:,}. Use 4,096 or less.")
        width *= math.ceil(BLOCK_SIDE / 2 / width)
        return width, height * math.ceil(min(BLOCK_SIDE / 2, LARGEST_CHUNK_PIXELS / 8 / width) / height)


class DecodedWhole:
    """An array that is decoded when a part of it is first wanted, and only once."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, decode: Callable[[], np.ndarray]) -> None:
        self.shape, self.dtype, self._decode = shape, np.dtype(dtype), decode
        self._lock = threading.Lock()
        self._outcome: np.ndarray | str | None = None

    def __getitem__(self, box: tuple[Any, ...]) -> np.ndarray:
        with self._lock:
            if self._outcome is None:
                try:
                    self._outcome = self._decode()
                except Exception as error:
                    self._outcome = str(error)
        if isinstance(self._outcome, str):
            raise OSError(self._outcome)
        return self._outcome[box]


def check_rgb(path: Path, shape: Sequence[int], axes: str, dtype: np.dtype) -> None:
    lengths = dict(zip(axes, shape, strict=True))
    others = [length for axis, length in zip(axes, shape, strict=True) if axis not in "yxc"]
    if lengths.get("c") not in (3, 4) or axes.count("c") > 1 or dtype.kind != "u" or dtype.itemsize > 2:
        raise RefusedError(
            f"{path.name} is not an RGB image, but perhaps a fluorescence scan or a label mask. "
            "Only bright-field H&E slides can be graded."
        )
    if math.prod(others) > 1 or not {"y", "x"} <= lengths.keys():
        raise RefusedError(f"{path.name} is a stack of {math.prod(others)} images. Export the one in focus.")
