"""RGB layers that other readers or scripts made. Grading reads files, so each becomes a slide on disk."""

import math
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from napari.layers import Image, Layer
from pint import DimensionalityError

from napari_panda.errors import PandaError, RefusedError
from napari_panda.slides.slide import Slide, open_slide
from napari_panda.slides.source import MPP_RANGE, Rgb, square_spacing
from napari_panda.viewer.reader import OVERLAY_KEY, SLIDE_KEY

TILE = 512
MAX_COPIED_PIXELS = 20 * 10**9


def is_external(layer: Layer | None) -> bool:
    return (
        isinstance(layer, Image) and layer.rgb and layer.ndim == 2 and not {SLIDE_KEY, OVERLAY_KEY} & {*layer.metadata}
    )


def as_slide(layer: Image, scratch: Path) -> Slide:
    """The layer's own file if it still shows that, and otherwise a lossless copy in `scratch`."""
    levels = list(layer.data) if layer.multiscale else [layer.data]
    slide = _own_file(layer.source.path, levels[0]) or open_slide(_copy(levels, scratch / uuid.uuid4().hex))
    return slide if slide.mpp else slide.with_spacing(_spacing(layer))


def _own_file(path: str | None, image: Any) -> Slide | None:
    with suppress(PandaError):
        if path and (slide := open_slide(path)).pyramid[0].shape[:2] == image.shape[:2]:
            middle = tuple(slice(side // 2, side // 2 + 64) for side in image.shape[:2])
            if np.abs(np.asarray(slide.pyramid[0][middle]) - _bytes(image[middle])[..., :3].astype(int)).mean() < 2:
                return slide
    return None


def _copy(levels: list[Any], folder: Path) -> Path:
    if math.prod(levels[0].shape[:2]) > MAX_COPIED_PIXELS:
        raise RefusedError(f"The layer has over {MAX_COPIED_PIXELS:,} pixels. Open its file with Open instead.")
    folder.mkdir()
    with tifffile.TiffWriter(path := folder / "layer.tiff", bigtiff=True) as writer:
        for number, level in enumerate(levels):
            options: dict[str, Any] = {"shape": level.shape, "dtype": "uint8", "tile": (TILE, TILE), "metadata": None}
            options |= {"compression": "zlib", "compressionargs": {"level": 1}, "subfiletype": int(number > 0)}
            writer.write(_tiles(level), photometric="rgb", **options)
    return path


def _tiles(level: Any) -> Iterator[Rgb]:
    for top in range(0, level.shape[0], TILE):
        band = _bytes(level[top : top + TILE])
        yield from (band[:, left : left + TILE] for left in range(0, level.shape[1], TILE))


def _bytes(pixels: Any) -> Rgb:
    """As napari shows them: floats run from 0 to 1."""
    pixels = np.asarray(pixels)
    if pixels.dtype.kind == "f":
        return (np.nan_to_num(pixels, nan=1).clip(0, 1) * 255).round().astype(np.uint8)
    return (pixels >> 8 if pixels.dtype == np.uint16 else pixels.clip(0, 255)).astype(np.uint8)


def _spacing(layer: Image) -> float | None:
    """Only from a scale that has a unit of length."""
    try:
        mpp = square_spacing(
            *((abs(step) * unit).m_as("µm") for step, unit in zip(layer.scale, layer.units, strict=True))
        )
    except DimensionalityError:
        return None
    return float(mpp) if mpp and MPP_RANGE[0] <= mpp <= MPP_RANGE[1] else None
